// The microphone button. The server turns the recording into words, which are added to the draft.

import { useEffect, useRef, useState } from "preact/hooks";
import { api } from "../api.js";
import { IconButton, html, toast } from "../ui.js";
import { changeDraft, getDraft } from "./drafts.js";
import { attach } from "./uploads.js";

/** @param {{draft: string}} props */
export function Dictation({ draft }) {
  const [state, setState] = useState(/** @type {"idle" | "listening" | "transcribing"} */ ("idle"));
  const recorder = useRef(/** @type {MediaRecorder | null} */ (null));
  const finish = () => recorder.current?.stop();
  useEffect(() => finish, [draft]);

  const start = async () => {
    const microphone = await openMicrophone();
    const own = (recorder.current = new MediaRecorder(microphone));
    own.ondataavailable = async ({ data }) => {
      for (const track of microphone.getTracks()) track.stop();
      setState("transcribing");
      await transcribe(data, draft).finally(() => setState("idle"));
    };
    own.start();
    setState("listening");
  };
  const isListening = state === "listening";
  return html`<${IconButton}
      icon="microphone"
      label=${isListening ? "Finish dictating" : "Dictate"}
      aria-pressed=${isListening}
      disabled=${state === "transcribing"}
      onClick=${isListening ? finish : start}
    />
    ${state !== "idle" && html`<span class="status" role="status">${isListening ? "Listening" : "Transcribing"}</span>`}`;
}

async function openMicrophone() {
  if (!isSecureContext) throw new Error("this browser gives the microphone only to localhost or https");
  return navigator.mediaDevices.getUserMedia({ audio: true }).catch(({ message }) => {
    throw new Error(`the microphone cannot be used (${message}); allow it in the browser's settings for this page`);
  });
}

/**
 * @param {Blob} recording
 * @param {string} draft
 */
async function transcribe(recording, draft) {
  try {
    const { text } = await api("dictation", recording);
    if (!text.trim()) return toast("no speech was heard", true);
    changeDraft(draft, { text: `${getDraft(draft).text} ${text.trim()}`.trimStart() });
  } catch {
    // As an attachment the recording is kept, shows what is wrong, and can be tried again.
    const extension = recording.type.match(/ogg|mp4/)?.[0] ?? "webm";
    attach(draft, [new File([recording], `Recording.${extension}`, { type: recording.type })]);
  }
}
