// Says whether what the live page shows is live.

import { clamp, setText } from "viewer/dom.js";

const STALE_SECONDS = { least: 1, most: 5 };
const SILENT_SECONDS = 1.5; // the server speaks five times a second

function ago(seconds) {
  if (seconds < 120) return `${Math.max(seconds, 0).toFixed(seconds < 10 ? 1 : 0)} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds / 3600)} h`;
}

/** The age at which a picture is stale. A slow scanner, such as of volumes, gets longer. */
function patience({ steps }) {
  const gaps = steps.slice(-6).map((step, i, recent) => (step.time - recent[i - 1]?.time) / 1000);
  const usual = gaps.length > 3 ? Math.min(...gaps.slice(1)) : 0;
  return clamp(2.5 * usual, STALE_SECONDS.least, STALE_SECONDS.most);
}

/** `news` is the server's last word, heard at the time `heard`. Says whether the server is up. */
export function showStatus(news, heard, reel) {
  const silence = (Date.now() - heard) / 1000;
  const isUp = Boolean(news) && silence < SILENT_SECONDS;
  const age = reel?.current && (Date.now() - reel.current.time) / 1000;
  const isFrozen = reel?.playing === false;
  let [state, words] = ["live", "Live. A scanner is connected."];
  if (!isUp) [state, words] = ["down", "Not live. The server does not answer."];
  else if (!news.connected) [state, words] = ["disconnected", "Not live. No scanner is connected."];
  else if (isFrozen) [state, words] = ["frozen", "Frozen. A scanner is connected."];
  else if (!reel.current || age > patience(reel)) {
    [state, words] = ["waiting", "Not live. A scanner is connected, but no frame is coming."];
  }
  const { body } = document;
  if (body.dataset.state !== state) body.dataset.state = state;
  body.classList.toggle("stale", state !== "live" && state !== "frozen");
  body.classList.toggle("frozen", isFrozen);
  setText(document.querySelector("#state strong"), words);
  const picture = reel?.current ? `This picture is ${ago(age)} old.` : "There is no picture yet.";
  setText(document.getElementById("age"), picture);
  setText(document.getElementById("notice"), news?.notice ?? "");
  const [count, reason, since] = news?.refusal ?? [];
  const refusal = `Messages refused in this exam: ${count}. The last, ${ago(since + silence)} ago:`;
  setText(document.getElementById("refusal"), count ? `${refusal} ${reason}` : "");
  return isUp;
}
