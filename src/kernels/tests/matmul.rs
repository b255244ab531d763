use fastrand::Rng;

use super::{f16_at, for_each_case, pick};
use crate::{MatMul, MatMulShape, WeightType};

/// Returns weight `index` of a block, and the size of the terms that it is the difference of.
fn weight(weight_type: WeightType, block: &[u8], index: usize) -> (f64, f64) {
    let (run, column) = (index / 32, index % 32);
    let with_header = |quant: u8| {
        let six_bits = |at: usize, shift: u8| match run {
            0..4 => block[at + run] & 63,
            _ => block[8 + run] >> shift & 15 | block[at + run - 4] >> 6 << 4,
        };
        let scaled = f16_at(block, 0) * f64::from(six_bits(4, 0)) * f64::from(quant);
        let min = f16_at(block, 2) * f64::from(six_bits(8, 4));
        (scaled - min, scaled.abs() + min.abs())
    };
    let nibble = |start: usize| block[start + run / 2 * 32 + column] >> (run % 2 * 4) & 15;
    let plain = |weight: f64| (weight, weight.abs());
    match weight_type {
        WeightType::Q4_K => with_header(nibble(16)),
        WeightType::Q5_K => with_header(nibble(48) | (block[16 + column] >> run & 1) << 4),
        WeightType::Q6_K => {
            let low = block[run / 4 * 64 + run % 2 * 32 + column] >> (run % 4 / 2 * 4) & 15;
            let high = block[128 + run / 4 * 32 + column] >> (run % 4 * 2) & 3;
            plain(f16_at(block, 208) * f64::from(block[192 + index / 16] as i8) * (f64::from(low | high << 4) - 32.0))
        }
        WeightType::Q8_0 => plain(f16_at(block, 0) * f64::from(block[2 + index] as i8)),
    }
}

fn some_shape(random: &mut Rng) -> MatMulShape {
    let weight_type = pick(random, &WeightType::ALL);
    let columns = weight_type.block_weights() * random.usize(1..=3);
    MatMulShape {
        weight_type,
        rows: random.usize(1..=140),
        columns,
        tokens: pick(random, &[1, 1, 2, 3, 4, 5, 6, 7, 13, 17]),
    }
}

/// Returns blocks of random bytes or of one repeated byte, whose scales run from subnormal to the largest `f16`.
fn some_weights(random: &mut Rng, shape: MatMulShape) -> Vec<u8> {
    let mut weights = vec![0; shape.weight_bytes()];
    for block in weights.chunks_mut(shape.weight_type.block_bytes()) {
        if random.bool() {
            random.fill(block)
        } else {
            block.fill(pick(random, &[0x00, 0xff, 0x80, 0x7f]))
        }
        let scales: &[usize] = match shape.weight_type {
            WeightType::Q4_K | WeightType::Q5_K => &[0, 2],
            WeightType::Q6_K => {
                block[192..200].fill(pick(random, &[0x80, 0x7f, 0x01]));
                &[208]
            }
            WeightType::Q8_0 => &[0],
        };
        for &at in scales {
            let magnitude = if random.bool() { random.u16(..0x7c00) } else { pick(random, &[0, 1, 0x3c00, 0x7bff]) };
            block[at..at + 2].copy_from_slice(&(magnitude | pick(random, &[0, 0x8000])).to_le_bytes());
        }
    }
    weights
}

/// Returns inputs that lose nothing when they are quantised. Some blocks are all at the limit, and some all zero.
fn some_input(random: &mut Rng, shape: MatMulShape) -> Vec<f32> {
    let mut input = vec![0.0; shape.tokens * shape.columns];
    for block in input.chunks_mut(shape.weight_type.block_weights()) {
        let scale = pick(random, &[0.0, 1.0, -1.0, 1.0, -1.0]) * 2_f32.powi(random.i32(-40..30));
        let least = pick(random, &[127, -127, -127]);
        block.fill_with(|| scale * f32::from(random.i8(least..=127)));
        block[random.usize(..block.len())] = scale * 127.0;
    }
    input
}

#[test]
fn a_product_equals_that_of_the_dequantised_weights() {
    for_each_case(200, |isa, random| {
        let shape @ MatMulShape { weight_type, rows, columns, .. } = some_shape(random);
        let (weights, input) = (some_weights(random, shape), some_input(random, shape));
        let output = MatMul::compute(isa, shape, random.usize(1..=3), &weights, &input);

        let block = |bytes| (0..weight_type.block_weights()).map(move |index| weight(weight_type, bytes, index));
        let dequantised: Vec<_> = weights.chunks(weight_type.block_bytes()).flat_map(block).collect();
        for (index, &actual) in output.iter().enumerate() {
            let terms = dequantised[index % rows * columns..].iter().zip(&input[index / rows * columns..][..columns]);
            let (expected, size) = terms.fold((0.0, 0.0), |(sum, size), (&(weight, weight_size), &input)| {
                (sum + weight * f64::from(input), size + weight_size * f64::from(input.abs()))
            });
            assert!((f64::from(actual) - expected).abs() <= size * 1e-6, "{isa} {shape:?}: {actual} for {expected}");
        }
    });
}

#[test]
fn a_token_gets_the_same_bits_in_any_batch_and_with_any_instruction_set() {
    for_each_case(60, |isa, random| {
        let shape @ MatMulShape { rows, columns, tokens, .. } = some_shape(random);
        let weights = some_weights(random, shape);
        let input: Vec<_> = (0..tokens * columns).map(|_| random.f32() - 0.5).collect();
        let batch = MatMul::compute(isa, shape, 3, &weights, &input);

        let (token, other) = (random.usize(..tokens), crate::Isa::available()[0]);
        let alone = MatMul::compute(other, MatMulShape { tokens: 1, ..shape }, 1, &weights, &input[token * columns..]);
        assert_eq!(alone, batch[token * rows..][..rows], "{isa} {shape:?}");
    });
}

#[test]
fn an_input_that_is_not_finite_spoils_its_own_token_and_no_other() {
    for_each_case(30, |isa, random| {
        let shape = MatMulShape { tokens: 2, ..some_shape(random) };
        let (weights, mut input) = (some_weights(random, shape), some_input(random, shape));
        input[random.usize(..shape.columns)] = pick(random, &[f32::NAN, f32::INFINITY, f32::NEG_INFINITY]);
        let output = MatMul::compute(isa, shape, 2, &weights, &input);
        let finite: Vec<_> = output.iter().map(|value| value.is_finite()).collect();
        assert_eq!(finite, [vec![false; shape.rows], vec![true; shape.rows]].concat(), "{isa} {shape:?}");
    });
}
