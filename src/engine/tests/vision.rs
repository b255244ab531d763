//! Tests of images in prompts.

use llama_cpp_2::context::params::LlamaContextParams;
use llama_cpp_2::mtmd::{MtmdBitmap, MtmdContext, MtmdContextParams, MtmdInputText, mtmd_default_marker};
use tempfile::TempDir;

use super::projectors::{self, Design};
use super::*;
use crate::testing::{small_model, vision_model};
use claw_chat::{Content, Image};

/// The most that batches of other sizes change a quantised model's log probabilities, on average.
const ROUNDING: f32 = 0.15;

/// A model with a random projector, and a folder for its prompt cache.
pub struct Setup {
    model: PathBuf,
    settings: Settings,
    folder: TempDir,
}

impl Setup {
    pub fn new(model: &Path, design: Design) -> Self {
        let width = Header::read(model).unwrap().setting("embedding_length").unwrap().as_count().unwrap();
        let folder = tempfile::tempdir().unwrap();
        let projector = Some(projectors::write(folder.path(), design, width as usize));
        Self { model: model.to_owned(), settings: Settings { projector, no_draft: true, ..settings() }, folder }
    }

    fn engine(&self) -> Engine {
        Engine::load(&self.model, &self.settings).unwrap()
    }

    fn cache_dir(&self) -> Option<PromptCacheDir> {
        Some(PromptCacheDir { folder: self.folder.path().join("prompts"), bytes: u64::MAX })
    }
}

fn noise(seed: u64, width: u32, height: u32) -> Image {
    let mut pixels = vec![0; (width * height * 3) as usize];
    fastrand::Rng::with_seed(seed).fill(&mut pixels);
    Image::from_rgb(width, height, pixels).unwrap()
}

/// Returns a request whose reply is one letter. A model that sees noise might otherwise say nothing.
fn about(image: &Image, question: &str) -> Request {
    let messages = vec![Message::User(Content::with_images([image.clone()], question))];
    Request { messages, logprobs: Some(8), grammar: Some(r#"root ::= "a""#.into()), ..asking("", 1) }
}

fn encoded(engine: &Engine) -> usize {
    engine.shared.projector.as_ref().unwrap().encoder().unwrap().encoded()
}

/// Returns the highest log probabilities for the reply's first token, and the number of tokens that were prefilled.
async fn first_token(engine: &Engine, request: Request) -> (Vec<f32>, usize) {
    let events: Vec<_> = engine.chat(request).map(Result::unwrap).collect().await;
    let best = events.iter().find_map(|event| if let Event::Logprobs(it) = event { Some(&it.best) } else { None });
    let Some(Event::Finish { usage, .. }) = events.last() else { panic!("{events:?}") };
    (best.unwrap().iter().map(|it| it.logprob).collect(), usage.prompt_tokens - usage.cached_tokens)
}

fn distance(one: &[f32], other: &[f32]) -> f32 {
    one.iter().zip(other).map(|(one, other)| (one - other).abs()).sum::<f32>() / one.len() as f32
}

fn is_close(one: &[f32], other: &[f32]) -> bool {
    distance(one, other) < ROUNDING
}

/// Asserts that the model reads the images as it does when llama.cpp's own helper evaluates the whole prompt.
pub async fn assert_equals_llama_cpp<const N: usize>(setup: &Setup, sizes: [(u32, u32); N]) {
    let images = sizes.map(|(width, height)| noise(width.into(), width, height));
    let request = Request {
        messages: vec![Message::User(Content::with_images(images.clone(), "Which?"))],
        ..about(&images[0], "")
    };
    let engine = Engine::load(&setup.model, &Settings { no_kernels: true, ..setup.settings.clone() }).unwrap();
    let (actual, tokens) = first_token(&engine, request.clone()).await;

    let Vocabulary { model, chat_format, .. } = &*engine.shared.vocabulary;
    let path = setup.settings.projector.as_ref().unwrap().to_str().unwrap();
    let params = MtmdContextParams { n_threads: 1, use_gpu: false, ..MtmdContextParams::default() };
    let mut mtmd = MtmdContext::init_from_file(path, model, &params).unwrap();
    let bitmaps =
        images.map(|it| MtmdBitmap::from_image_data(it.size().0, it.size().1, &it.pixels().unwrap()).unwrap());
    let text = chat_format.prepare(request).unwrap().prompt.texts().collect::<Vec<_>>().join(mtmd_default_marker());
    let text = MtmdInputText { text, add_special: false, parse_special: true };
    let chunks = mtmd.tokenize(text, &bitmaps.each_ref()).unwrap();
    let params = LlamaContextParams::default().with_n_ctx(2048.try_into().ok()).with_n_threads_batch(1);
    let params = params.with_flash_attention_policy(engine.fit().tuning.flash_attention.into());
    let mut context = model.new_context(backend(), params.with_n_threads(1)).unwrap();
    chunks.eval_chunks(&mut mtmd, &mut context, 0, 0, 512, true).unwrap();
    let expected = logits::logprobs(context.get_logits(), model.vocab().eos(), 8, &engine.shared.vocabulary);
    let expected: Vec<_> = expected.best.iter().map(|it| it.logprob).collect();

    assert_eq!(tokens, chunks.total_tokens());
    assert!(is_close(&actual, &expected), "{actual:?} is not {expected:?}");
}

/// Asserts that an image is encoded once, whatever comes between, and that what is reused is right.
pub async fn assert_images_are_known_by_their_hash(setup: &Setup) {
    let (image, twin) = (noise(1, 80, 56), noise(2, 80, 56));
    let settings = Settings { cache_dir: setup.cache_dir(), ..setup.settings.clone() };
    let engine = Engine::load(&setup.model, &settings).unwrap();
    let (first, _) = first_token(&engine, about(&image, "What is it?")).await;
    let (second, prefilled) = first_token(&engine, about(&image, "Why?")).await;
    assert!(prefilled < 30 && encoded(&engine) == 1, "{prefilled}");
    assert!(is_close(&second, &first_token(&setup.engine(), about(&image, "Why?")).await.0));

    let (of_twin, _) = first_token(&engine, about(&twin, "What is it?")).await;
    // Two images of noise may differ by little more than rounding does, so the twin is compared with both.
    let (alone, _) = first_token(&setup.engine(), about(&twin, "What is it?")).await;
    assert!(distance(&of_twin, &alone) < distance(&of_twin, &first), "{of_twin:?} {alone:?} {first:?}");
    assert_eq!(encoded(&engine), 2);

    let mut later = about(&image, "And now?");
    later.messages.insert(0, Message::System("Be brief.".into()));
    assert!(first_token(&engine, later).await.1 > 70);
    assert_eq!(encoded(&engine), 2);
    drop(engine);

    let next_process = Engine::load(&setup.model, &settings).unwrap();
    let (restored, prefilled) = first_token(&next_process, about(&image, "Why?")).await;
    assert!(prefilled < 30 && encoded(&next_process) == 0, "{prefilled}");
    assert!(is_close(&restored, &second), "{restored:?} is not {second:?}");
}

/// Asserts that requests in several slots get the answers that they get alone, also after one has hung up in an image.
pub async fn assert_slots_do_not_mix(setup: &Setup, (width, height): (u32, u32)) {
    let (image, twin) = (noise(1, width, height), noise(2, width, height));
    let requests = [about(&image, "What is it?"), about(&twin, "What is it?"), about(&image, "Why?")];
    let engine =
        Engine::load(&setup.model, &Settings { slots: NonZeroUsize::new(4), ..setup.settings.clone() }).unwrap();
    let is_before_image = |event: &Result<_, _>| !matches!(event, Ok(Event::PrefillProgress { done: 60.., .. }));
    engine.chat(requests[0].clone()).take_while(|event| std::future::ready(is_before_image(event))).count().await;
    let mut story = engine.chat(asking("Tell a long story.", 400));
    while !matches!(story.next().await, Some(Ok(Event::Text(_)))) {}
    let together = futures_util::future::join_all(requests.clone().map(|it| first_token(&engine, it))).await;
    drop(story);
    let alone = setup.engine();
    for (request, (together, _)) in requests.into_iter().zip(together) {
        let (alone, _) = first_token(&alone, request).await;
        assert!(is_close(&together, &alone), "{together:?} is not {alone:?}");
    }
}

/// Draws capital letters in black on white. Each is a row of five bits for each of seven lines.
fn sign(letters: &[[u8; 7]]) -> Image {
    const DOT: usize = 12;
    let (width, height) = ((6 * letters.len() + 13) * DOT, 9 * DOT);
    let is_black = |x: usize, y: usize| {
        let (column, row) = ((x / DOT).checked_sub(7)?, (y / DOT).checked_sub(1)?);
        Some(letters.get(column / 6)?.get(row)? << (column % 6) & 0b10000 != 0)
    };
    let pixels =
        (0..width * height).flat_map(|at| [if is_black(at % width, at / width) == Some(true) { 0 } else { 255 }; 3]);
    Image::from_rgb(width as u32, height as u32, pixels.collect()).unwrap()
}

#[tokio::test]
async fn a_trained_model_reads_a_word() {
    let [h, e, l] = [[17, 17, 17, 31, 17, 17, 17], [31, 16, 16, 30, 16, 16, 31], [16, 16, 16, 16, 16, 16, 31]];
    let image = sign(&[h, e, l, [30, 17, 17, 30, 16, 16, 16]]);
    let (model, projector) = vision_model();
    let engine = Engine::load(&model, &Settings { projector: Some(projector), ..settings() }).unwrap();
    let mut request = Request { max_tokens: Some(12), grammar: None, ..about(&image, "Which word is written here?") };
    request.sampling.repeat_penalty = Some(1.01);
    let heard = hear(engine.chat(request.clone())).await.unwrap();
    assert!(heard.reply.text.to_lowercase().contains("help"), "{heard:?}");
    assert_eq!(engine.count(request).await, Ok(heard.usage.prompt_tokens));

    let second = hear(engine.chat(about(&image, "What colour is it?"))).await.unwrap();
    assert!(second.usage.cached_tokens > 5 * 64 && encoded(&engine) == 1, "{second:?}");
}

#[tokio::test]
async fn tokens_that_attend_to_each_other_are_read_as_llama_cpp_reads_them() {
    let mut setup = Setup::new(small_model(), Design::Gemma3);
    // Flash attention rounds differently for each split of a prompt, and noise makes a model sensitive to that.
    setup.settings.tuning = Some(Tuning { threads: 1, batch: 64, flash_attention: false, kv_type: KvType::F16 });
    assert_equals_llama_cpp(&setup, [(33, 20)]).await;
}

#[tokio::test]
async fn an_image_is_known_by_its_hash() {
    assert_images_are_known_by_their_hash(&Setup::new(small_model(), Design::Qwen3)).await;
}

#[tokio::test]
async fn images_in_several_slots_do_not_mix() {
    assert_slots_do_not_mix(&Setup::new(small_model(), Design::Qwen3), (80, 56)).await;
}

#[tokio::test]
async fn an_image_counts_towards_the_window_and_a_large_one_is_scaled_down() {
    let mut setup = Setup::new(small_model(), Design::Qwen3);
    setup.settings.window = NonZeroUsize::new(256);
    let refusal = hear(setup.engine().chat(about(&noise(1, 400, 400), "What?"))).await.unwrap_err();
    assert!(matches!(refusal, Error::WindowExceeded { prompt: 1024..1100, window: 256 }), "{refusal}");

    setup.settings.window_grows = true;
    let engine = setup.engine();
    let heard = hear(engine.chat(about(&noise(1, 128, 120), "What?"))).await.unwrap();
    assert!(heard.usage.prompt_tokens > 256 && engine.fit().window > 256);
}

#[tokio::test]
async fn what_cannot_be_seen_is_refused_with_the_reason() {
    let reason =
        async |engine: &Engine, image| hear(engine.chat(about(&image, "What?"))).await.unwrap_err().to_string();
    let blind = Engine::load(small_model(), &settings()).unwrap();
    assert_eq!(reason(&blind, noise(1, 8, 8)).await, Error::blind().to_string());

    let setup = Setup::new(small_model(), Design::Qwen3);
    let (engine, whole) = (setup.engine(), noise(1, 40, 40));
    assert!(engine.fit().bytes > blind.fit().bytes + (256 << 20));
    assert!(reason(&engine, noise(1, 1, 500)).await.contains("200 times as long"));
    assert!(reason(&engine, Image::new(&whole.bytes()[..2000]).unwrap()).await.contains("damaged image"));
    hear(engine.chat(about(&noise(1, 1, 1), "What?"))).await.unwrap();

    let load = |path: &Path| Engine::load(small_model(), &Settings { projector: Some(path.to_owned()), ..settings() });
    let foreign = projectors::write(setup.folder.path(), Design::Gemma3, 64);
    assert!(reason(&load(&foreign).unwrap(), whole).await.contains("cannot be this model's projector: mismatch"));
    assert!(load(small_model()).unwrap_err().to_string().contains("has no vision encoder"));
    std::fs::File::options().write(true).open(&foreign).unwrap().set_len(5000).unwrap();
    assert!(load(&foreign).unwrap_err().to_string().contains("gemma3.gguf"));
}
