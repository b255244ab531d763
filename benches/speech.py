"""Compares `claw transcribe` with transformers for word errors, and with faster-whisper for speed.

Usage: speech.py VOICE.onnx [tiny|base|small]. It needs `pip install faster-whisper piper-tts torch transformers`, a
piper voice for English, and the same model pulled into claw. docs/performance.md has the figures.
"""

import importlib
import os
import re
import subprocess
import sys
import tempfile
import time
import wave
from collections.abc import Callable
from pathlib import Path
from typing import Any

CLAW = os.path.abspath(os.environ.get("CLAW", Path(__file__).parents[1] / "target" / "release" / "claw"))
THREADS = int(os.environ.get("THREADS", os.cpu_count() or 1))
REPEATS = 3
SENTENCES = [
    "Please remind me to call the dentist tomorrow morning before the office opens.",
    "The plumber said that the boiler needs a new valve, and that he can fit it on Thursday.",
    "We drove north along the coast until the fog was too thick to see the road.",
    "Add flour, butter, apples and a jar of cinnamon to the shopping list.",
    "Her flight from Lisbon was delayed, so the meeting has moved to the afternoon.",
    "Could you find the invoice that the accountant sent last week and tell me the total?",
    "A heron stood in the shallow water, waiting patiently for a careless fish.",
    "The library closes early in winter, but you can return books through the slot by the door.",
    "Nobody expected the experiment to succeed, least of all the students who had designed it.",
    "If the parcel arrives while I am away, ask the woman upstairs to sign for it.",
]

Transcriber = Callable[[Path], str]


def library(name: str) -> Any:
    """Imports a library that the linters need not have."""
    return importlib.import_module(name)


def synthesise(voice_path: str, folder: Path) -> list[Path]:
    piper = library("piper")
    voice = piper.PiperVoice.load(voice_path)
    # Without its random variation, the voice gives the same recordings on every run.
    steady = piper.SynthesisConfig(noise_scale=0.0, noise_w_scale=0.0)
    paths = [folder / f"{number}.wav" for number in range(len(SENTENCES))]
    for sentence, path in zip(SENTENCES, paths, strict=True):
        with wave.open(str(path), "wb") as recording:
            voice.synthesize_wav(sentence, recording, steady)
    return paths


def join(paths: list[Path], to: Path) -> Path:
    with wave.open(str(to), "wb") as joined:
        for number, path in enumerate(paths):
            with wave.open(str(path)) as recording:
                if number == 0:
                    joined.setparams(recording.getparams())
                joined.writeframes(recording.readframes(recording.getnframes()))
    return to


def seconds_of(path: Path) -> float:
    with wave.open(str(path)) as recording:
        return float(recording.getnframes() / recording.getframerate())


def word_error_rate(said: str, heard: str) -> float:
    """Returns the edit distance between the words, in percent of those said. Case and punctuation do not count."""
    expected, actual = (re.findall(r"[\w']+", text.lower()) for text in (said, heard))
    row = list(range(len(actual) + 1))
    for word in expected:
        above, row = row, [row[0] + 1]
        for index, other in enumerate(actual):
            row.append(min(above[index] + (word != other), above[index + 1] + 1, row[index] + 1))
    return 100 * row[-1] / len(expected)


def claw(size: str) -> Transcriber:
    """Each call starts a process and loads the model, and that counts in its time."""
    command = [CLAW, "transcribe", "--model", f"whisper:{size}", "--language", "en", "--threads", str(THREADS)]
    return lambda path: subprocess.check_output([*command, path], text=True)


def faster_whisper(size: str, folder: Path) -> Transcriber:
    """The model stays loaded, and decodes greedily with 8-bit weights."""
    converter = library("ctranslate2.converters").TransformersConverter
    converter(f"openai/whisper-{size}", copy_files=["tokenizer.json"]).convert(str(folder), quantization="int8")
    model = library("faster_whisper").WhisperModel(str(folder), device="cpu", compute_type="int8", cpu_threads=THREADS)
    settings = {"language": "en", "beam_size": 1, "temperature": 0, "condition_on_previous_text": False}
    return lambda path: "".join(segment.text for segment in model.transcribe(str(path), **settings)[0])


def transformers(size: str) -> Transcriber:
    """The reference: unquantised weights, greedy decoding, and Whisper's own way through a long recording."""
    processor = library("transformers").WhisperProcessor.from_pretrained(f"openai/whisper-{size}")
    model = library("transformers").WhisperForConditionalGeneration.from_pretrained(f"openai/whisper-{size}")

    def transcribe(path: Path) -> str:
        samples = library("faster_whisper").decode_audio(str(path))
        whole = {"truncation": False, "padding": "longest"} if seconds_of(path) > 30 else {}
        inputs = processor(samples, sampling_rate=16_000, return_tensors="pt", return_attention_mask=True, **whole)
        tokens = model.generate(**inputs, language="en", num_beams=1, return_timestamps=True)
        return str(processor.batch_decode(tokens, skip_special_tokens=True)[0])

    return transcribe


def compare(title: str, paths: list[Path], said: str, transcribers: dict[str, Transcriber]) -> None:
    """The transcribers take turns, so that a busy machine slows them alike. Each one's fastest round counts."""
    seconds: dict[str, list[float]] = {name: [] for name in transcribers}
    heard: dict[str, str] = {}
    for name in ["claw", "faster-whisper"] * REPEATS + ["transformers"]:
        started = time.monotonic()
        heard[name] = " ".join(transcribers[name](path) for path in paths)
        seconds[name].append(time.monotonic() - started)
    print(f"{title}, {sum(map(seconds_of, paths)):.0f} s of speech, {THREADS} threads")
    for name, text in heard.items():
        print(f"  {name}: {word_error_rate(said, text):.1f}% word errors, {min(seconds[name]):.2f} s")
    print(f"  claw is {min(seconds['faster-whisper']) / min(seconds['claw']):.2f} times as fast as faster-whisper")


def main(voice: str, size: str = "base") -> None:
    with tempfile.TemporaryDirectory() as scratch:
        paths = synthesise(voice, Path(scratch))
        transcribers = {
            "claw": claw(size),
            "faster-whisper": faster_whisper(size, Path(scratch, "converted")),
            "transformers": transformers(size),
        }
        compare("Ten recordings of a sentence", paths, " ".join(SENTENCES), transcribers)
        joined = join(paths + paths[::-1], Path(scratch, "joined.wav"))
        compare("One recording of each sentence twice", [joined], " ".join(SENTENCES + SENTENCES[::-1]), transcribers)


if __name__ == "__main__":
    main(*sys.argv[1:])
