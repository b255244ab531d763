"""smolvlm:256m reads a word through each API's SDK, and a spoken voice note to a Telegram mock gets its reply."""

import base64
import io
import subprocess
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import anthropic
import ollama
import openai
import pytest
from conftest import ENVIRONMENT, serving
from PIL import ExifTags, Image, ImageDraw, ImageFont
from scripted import CLAW, Desk
from services import USER, Telegram, answering, says, until
from services import serving as serving_assistant
from test_speech import WHISPER, encoded, spoken, words

MODEL = "smolvlm:256m"
WORD = "LANTERN"
QUESTION = "What word is written in this image?"


def photo() -> str:
    """Returns a JPEG in base64 that is stored on its side, as a phone does. It is wide, which takes the fewest tiles."""
    picture = Image.new("RGB", (640, 160), "white")
    ImageDraw.Draw(picture).text((320, 80), WORD, "black", ImageFont.load_default(72), anchor="mm")
    exif, file = Image.Exif(), io.BytesIO()
    exif[ExifTags.Base.Orientation] = 6
    picture.transpose(Image.Transpose.ROTATE_90).save(file, "JPEG", exif=exif)
    return base64.b64encode(file.getvalue()).decode()


PHOTO = photo()
URL = f"data:image/jpeg;base64,{PHOTO}"


@pytest.fixture(scope="module")
def server() -> Iterator[SimpleNamespace]:
    subprocess.run([CLAW, "pull", MODEL], env=ENVIRONMENT, check=True)
    with serving() as running:
        yield running


def openai_client(server: SimpleNamespace) -> openai.OpenAI:
    return openai.OpenAI(base_url=f"{server.url}/v1", api_key=server.key, max_retries=0)


def test_chat_completions(server: SimpleNamespace) -> None:
    content = [{"type": "image_url", "image_url": {"url": URL}}, {"type": "text", "text": QUESTION}]
    reply = openai_client(server).chat.completions.create(
        model=MODEL, messages=[{"role": "user", "content": content}], temperature=0, max_tokens=24
    )
    assert WORD in reply.choices[0].message.content.upper()


def test_responses(server: SimpleNamespace) -> None:
    content = [{"type": "input_image", "image_url": URL}, {"type": "input_text", "text": QUESTION}]
    reply = openai_client(server).responses.create(
        model=MODEL, input=[{"role": "user", "content": content}], temperature=0, max_output_tokens=24
    )
    assert WORD in reply.output_text.upper()


def test_messages_and_their_token_count(server: SimpleNamespace) -> None:
    client = anthropic.Anthropic(base_url=server.url, api_key=server.key, max_retries=0)
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/jpeg", "data": PHOTO}}
    asked = {"model": MODEL, "messages": [{"role": "user", "content": [image, {"type": "text", "text": QUESTION}]}]}
    reply = client.messages.create(**asked, max_tokens=24, extra_body={"temperature": 0})
    assert WORD in reply.content[0].text.upper()
    assert client.messages.count_tokens(**asked).input_tokens == reply.usage.input_tokens > 64


def test_ollama(server: SimpleNamespace) -> None:
    client = ollama.Client(server.url, headers={"authorization": f"Bearer {server.key}"})
    asked = {"model": MODEL, "options": {"temperature": 0, "num_predict": 24}}
    reply = client.chat(messages=[{"role": "user", "content": QUESTION, "images": [PHOTO]}], **asked)
    assert WORD in reply.message.content.upper()
    assert WORD in client.generate(prompt=QUESTION, images=[PHOTO], **asked).response.upper()


def test_the_listings_tell_which_models_see(server: SimpleNamespace) -> None:
    client = ollama.Client(server.url, headers={"authorization": f"Bearer {server.key}"})
    for model, sees in [(MODEL, True), ("smollm2:135m", False)]:
        listed = openai_client(server).models.retrieve(model).to_dict()
        assert ("image" in listed["architecture"]["input_modalities"]) == sees
        assert ("vision" in client.show(model).capabilities) == sees


def test_a_voice_note_to_telegram_gets_its_reply(desk: Desk) -> None:
    subprocess.run([CLAW, "pull", WHISPER], env=ENVIRONMENT, check=True)
    home = Path(desk.environment["CLAW_HOME"])
    home.mkdir()
    (home / "models").symlink_to(Path(ENVIRONMENT["CLAW_HOME"], "models"))
    sentence = "Good morning. What is the capital of France?"
    note, telegram, prompts = encoded(spoken(sentence), "ogg", "libopus", 48_000), Telegram(), []

    def service(path: str, body: dict[str, Any]) -> dict[str, Any]:
        return {"ok": True, "result": {"file_path": "note.oga"}} if path.endswith("/getFile") else telegram(path, body)

    def model(_: str, body: dict[str, Any]) -> dict[str, Any]:
        prompts.append(body["messages"][-1]["content"])
        return says("Paris.")

    message = {"from": {"id": USER}, "chat": {"id": USER, "type": "private"}, "voice": {"file_id": "1"}}
    telegram.updates.append({"update_id": 0, "message": message})
    with answering(service, {"/file/bott/note.oga": note}) as url, answering(model) as provider:
        settings = f"model = 'p/m'\nproviders.p.url = '{provider}'\n"
        settings += f"channels.telegram = {{ token = 't', url = '{url}', allow = [{USER}] }}"
        (home / "config.toml").write_text(settings)
        with serving_assistant(desk):
            until(lambda: len(telegram.sent) == 2)
    assert words(telegram.sent[0]) == words(f"I heard: {sentence}")
    assert " ".join(words(sentence)) in " ".join(words(prompts[0]))
    assert telegram.sent[1] == "Paris."
