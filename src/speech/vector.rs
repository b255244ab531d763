//! Arithmetic on slices of `f32`, written so that the compiler can vectorise it.

/// Partial results that a reduction keeps. With a single one, each step would have to wait for the last.
const LANES: usize = 16;

pub fn dot(left: &[f32], right: &[f32]) -> f32 {
    let ((left, left_rest), (right, right_rest)) = (left.as_chunks::<LANES>(), right.as_chunks::<LANES>());
    let mut sums = [0.0; LANES];
    for (left, right) in left.iter().zip(right) {
        sums = std::array::from_fn(|lane| sums[lane] + left[lane] * right[lane]);
    }
    reduce(sums, |a, b| a + b) + left_rest.iter().zip(right_rest).map(|(left, right)| left * right).sum::<f32>()
}

/// Returns the sum of `term` over `values`.
pub fn sum(values: &[f32], term: impl Fn(f32) -> f32) -> f32 {
    fold(values, 0.0, term, |a, b| a + b)
}

/// Returns the greatest value that is not NaN, or minus infinity.
pub fn max(values: &[f32]) -> f32 {
    fold(values, f32::NEG_INFINITY, |value| value, |a, b| if b > a { b } else { a })
}

/// Returns the logarithm of the sum of the exponentials of `values`.
pub fn log_sum_exp(values: &[f32]) -> f32 {
    let greatest = max(values);
    if greatest.is_finite() { greatest + sum(values, |value| exp(value - greatest)).ln() } else { greatest }
}

pub fn add(sums: &mut [f32], values: &[f32]) {
    sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += value);
}

pub fn add_scaled(sums: &mut [f32], values: &[f32], factor: f32) {
    sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += value * factor);
}

/// Returns e to the power of `exponent`, to five digits. The standard library's is a call, which does not vectorise.
#[inline]
pub fn exp(exponent: f32) -> f32 {
    /// Adding this to a small `f32` leaves the nearest integer, plus the bias of an exponent, in its low bits.
    const ROUNDING: f32 = 12_582_912.0 + 127.0;
    let binary = (exponent * std::f32::consts::LOG2_E).clamp(-127.0, 127.0);
    let rounded = binary + ROUNDING;
    let rest = (binary - (rounded - ROUNDING)) * std::f32::consts::LN_2;
    let series = [1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0].iter().fold(1.0 / 120.0, |sum, term| sum * rest + term);
    series * f32::from_bits(rounded.to_bits() << 23)
}

#[inline]
fn fold(values: &[f32], start: f32, term: impl Fn(f32) -> f32, join: impl Fn(f32, f32) -> f32) -> f32 {
    let (chunks, rest) = values.as_chunks::<LANES>();
    let mut partial = [start; LANES];
    for chunk in chunks {
        partial = std::array::from_fn(|lane| join(partial[lane], term(chunk[lane])));
    }
    rest.iter().fold(reduce(partial, &join), |total, &value| join(total, term(value)))
}

#[inline]
fn reduce(lanes: [f32; LANES], join: impl Fn(f32, f32) -> f32) -> f32 {
    let eight: [f32; 8] = std::array::from_fn(|lane| join(lanes[lane], lanes[lane + 8]));
    let four: [f32; 4] = std::array::from_fn(|lane| join(eight[lane], eight[lane + 4]));
    join(join(four[0], four[2]), join(four[1], four[3]))
}

#[cfg(test)]
mod tests {
    use super::*;
    use claw_testing::fuzz::fuzz;

    #[test]
    fn the_exponential_has_five_right_digits() {
        for exponent in (-8000..8000).map(|step| step as f32 / 100.0) {
            assert!((exp(exponent) / exponent.exp() - 1.0).abs() < 2e-5, "{exponent}");
        }
        assert_eq!(exp(f32::NEG_INFINITY), 0.0);
    }

    #[test]
    fn reductions_equal_plain_loops_at_any_length() {
        fuzz(100, |random| {
            let values: Vec<f32> = (0..random.usize(1..100)).map(|_| random.f32() * 4.0 - 2.0).collect();
            assert_eq!(max(&values), values.iter().copied().fold(f32::MIN, f32::max));
            assert!((dot(&values, &values) - values.iter().map(|it| it * it).sum::<f32>()).abs() < 1e-3);
            assert!((log_sum_exp(&values) - values.iter().map(|it| it.exp()).sum::<f32>().ln()).abs() < 1e-4);
        });
    }
}
