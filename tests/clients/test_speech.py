"""Speech to text on whisper:tiny, through the OpenAI SDK and `claw transcribe`. espeak-ng speaks the sentences."""

import io
import json
import os
import random
import re
import subprocess
import wave

import av
import openai
import pytest
from conftest import ENVIRONMENT, MODEL
from scripted import CLAW

WHISPER = "whisper:tiny"
SENTENCE = "Good morning. Thank you very much."


def spoken(text: str, voice: str = "en-us") -> bytes:
    """Returns a WAV file. Its header has no true length, as that of any recorder which writes to a pipe."""
    return subprocess.check_output(["espeak-ng", "-v", voice, "-s", "150", "--stdout", text])


def encoded(wav: bytes, container: str, codec: str, rate: int, **options: str) -> bytes:
    file = io.BytesIO()
    with av.open(io.BytesIO(wav)) as source, av.open(file, "w", container, options=options) as target:
        stream = target.add_stream(codec, rate, layout="stereo", options={"strict": "experimental"})
        for frame in [*source.decode(audio=0), None]:
            target.mux(stream.encode(frame))
    return file.getvalue()


def noise(seconds: int, amplitude: int) -> bytes:
    file, generator = io.BytesIO(), random.Random(1)
    with wave.open(file, "wb") as recording:
        recording.setparams((1, 1, 16_000, 0, "NONE", ""))
        recording.writeframes(bytes(generator.choices(range(128 - amplitude, 129 + amplitude), k=seconds * 16_000)))
    return file.getvalue()


def words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


@pytest.fixture(scope="module")
def sentence() -> bytes:
    subprocess.run([CLAW, "pull", WHISPER], env=ENVIRONMENT, check=True)
    return spoken(SENTENCE)


@pytest.fixture
def audio(server, sentence: bytes) -> openai.resources.Audio:
    return openai.OpenAI(base_url=f"{server.url}/v1", api_key=server.key, max_retries=0).audio


def claw_transcribe(*arguments: object, **environment: str) -> subprocess.CompletedProcess[str]:
    command = [CLAW, "transcribe", *map(str, arguments)]
    return subprocess.run(command, env={**ENVIRONMENT, **environment}, capture_output=True, text=True, check=False)


def test_each_response_format_has_the_sentence(audio, sentence: bytes) -> None:
    def create(response_format: str):
        return audio.transcriptions.create(model="whisper-1", file=sentence, response_format=response_format)

    assert words(create("json").text) == words(create("text")) == words(SENTENCE)
    assert re.match(r"1\n00:00:00,\d{3} --> 00:00:0\d,\d{3}\nGood", create("srt"))
    assert re.match(r"WEBVTT\n\n00:00:00\.\d{3} --> 00:00:0\d\.\d{3}\nGood", create("vtt"))
    verbose = openai.types.audio.TranscriptionVerbose.model_validate(create("verbose_json").to_dict())
    assert verbose.language == "english"
    assert 2 < verbose.segments[-1].end <= verbose.duration < 6


@pytest.mark.parametrize(
    ("container", "codec", "rate", "options"),
    [
        ("mp3", "libmp3lame", 44_100, {}),
        ("ipod", "aac", 44_100, {}),
        ("flac", "flac", 16_000, {}),
        ("ogg", "vorbis", 44_100, {}),
        ("ogg", "libopus", 16_000, {}),
        # Browsers record these two, which have no duration.
        ("webm", "libopus", 48_000, {"live": "1"}),
        ("mp4", "aac", 48_000, {"movflags": "empty_moov+default_base_moof", "frag_duration": "1000000"}),
    ],
)
def test_a_format_is_known_by_its_content(audio, sentence: bytes, container, codec, rate, options) -> None:
    file = ("blob", encoded(sentence, container, codec, rate, **options))
    assert words(audio.transcriptions.create(model=WHISPER, file=file, language="en").text) == words(SENTENCE)


def test_a_prompt_sets_the_spelling(audio) -> None:
    file = spoken("My friend Catherine is coming today.")
    assert "Kathryn" in audio.transcriptions.create(model=WHISPER, file=file, prompt="I met Kathryn today.").text


def test_another_language_is_detected_and_translated(audio) -> None:
    # The smallest model does not understand espeak-ng's Spanish.
    model, file = "whisper:base", spoken("Muchas gracias por tu ayuda, amigo.", "es")
    subprocess.run([CLAW, "pull", model], env=ENVIRONMENT, check=True)
    heard = audio.transcriptions.create(model=model, file=file, response_format="verbose_json")
    assert heard.language == "spanish"
    assert "gracias" in words(heard.text)
    assert "friend" in audio.translations.create(model=model, file=file).text.lower()


@pytest.mark.parametrize("amplitude", [0, 40])
def test_silence_and_noise_give_no_words(audio, amplitude: int) -> None:
    assert audio.transcriptions.create(model=WHISPER, file=noise(5, amplitude)).text == ""


def test_a_bad_request_is_told_its_fault(audio, sentence: bytes) -> None:
    for fields, status, advice in [
        ({"file": b"Dear diary"}, 400, "not audio"),
        ({"file": sentence[:30]}, 400, "damaged"),
        ({"file": bytes(25 * 2**20 + 1)}, 413, "25 MiB"),
        ({"language": "Klingon"}, 400, "Klingon"),
        ({"timestamp_granularities": ["word"]}, 400, "segment"),
        ({"model": MODEL}, 400, "claw pull whisper:base"),
        ({"model": "nothing"}, 404, "not found"),
    ]:
        with pytest.raises(openai.APIStatusError, match=advice) as raised:
            audio.transcriptions.create(**{"model": WHISPER, "file": sentence, **fields})
        assert raised.value.status_code == status


def test_the_command_loses_and_doubles_nothing_between_windows(tmp_path, sentence: bytes) -> None:
    places = ["garden", "kitchen", "station", "market", "office", "river", "mountain", "hospital", "airport", "school"]
    file = tmp_path / "long.wav"
    file.write_bytes(spoken(" ".join(f"Yesterday morning we all went to the {place} together." for place in places)))
    transcript = json.loads(claw_transcribe(file, "--format", "json").stdout)
    assert transcript["duration"] > 30
    assert words(transcript["text"]).count("yesterday") == words(transcript["text"]).count("together") == len(places)


def test_the_command_transcribes_what_a_truncated_file_has_and_warns(tmp_path, sentence: bytes) -> None:
    flac = encoded(spoken(f"{SENTENCE} {SENTENCE}"), "flac", "flac", 16_000)
    file = tmp_path / "cut.flac"
    file.write_bytes(flac[: len(flac) // 2])
    run = claw_transcribe(file, "--format", "vtt")
    assert run.stdout.startswith("WEBVTT\n\n00:00:00.") and "Good morning" in run.stdout
    assert "cut short" in run.stderr


def test_the_command_names_the_model_to_pull(tmp_path) -> None:
    run = claw_transcribe(os.devnull, CLAW_HOME=str(tmp_path))
    assert run.returncode == 1
    assert "claw pull whisper:base" in run.stderr
