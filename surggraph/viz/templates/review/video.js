// Loads the video, and converts between its clock and the forecast's, which starts at the first frame.

import { data } from "./data.js";
import { getElement } from "./dom.js";
import { formatClock } from "./format.js";

// Seeking to a frame's exact timestamp can show the previous frame, because timestamps are rounded.
const SEEK_MARGIN_S = 0.002;
export const video = getElement("video");
// The timestamp of the first frame, or null while no video is ready.
let originS = null;
let fileName = "";
let frameRequest = 0;
// The target of the latest seek, if it was beyond the video's duration, or else null.
let unreachedTimeS = null;

export function isVideoReady() {
  return originS !== null;
}

export function getVideoTime() {
  return video.currentTime - originS;
}

export function seekVideo(timeS) {
  if (!isVideoReady()) return;
  unreachedTimeS = originS + timeS > video.duration + SEEK_MARGIN_S ? timeS : null;
  video.currentTime = originS + timeS + SEEK_MARGIN_S;
}

/** Returns whether the video shows a frame other than the one that was requested. */
export function isVideoBehind() {
  return isVideoReady() && (video.seeking || unreachedTimeS !== null);
}

function showFailure() {
  originS = null;
  video.hidden = true;
  getElement("video-message").textContent =
    `The video ${fileName} is missing, or this browser cannot play it. Choose the file; MP4 with H.264 plays everywhere.`;
  video.dispatchEvent(new Event("sourcechange"));
}

function handleFirstFrame(_, frame) {
  originS = frame.mediaTime;
  const lastS = data.times.at(-1);
  if (video.duration + 2 * data.stepS + 1 < lastS) {
    getElement("video-message").textContent =
      `The video ends at ${formatClock(video.duration)}, but the forecasts run to ${formatClock(lastS)}. Is it the right file?`;
  }
  video.dispatchEvent(new Event("sourcechange"));
}

/** Loads `url`. The video element emits "sourcechange" when it becomes ready or unavailable. */
function loadVideo(url, name) {
  originS = null;
  fileName = name;
  getElement("video-message").textContent = "";
  getElement("scene-panel").hidden = video.hidden = false;
  video.src = url;
  video.cancelVideoFrameCallback(frameRequest);
  frameRequest = video.requestVideoFrameCallback(handleFirstFrame);
}

export function initializeVideo() {
  const fileInput = getElement("video-file");
  video.addEventListener("error", showFailure);
  // If an MP4's timestamps start late, Chromium clamps seeks to a duration that is too short and grows as it reads.
  video.addEventListener("durationchange", () => unreachedTimeS === null || seekVideo(unreachedTimeS));
  // A browser that can decode only the audio track reports no error.
  video.addEventListener("loadedmetadata", () => video.videoWidth || showFailure());
  for (const button of document.querySelectorAll(".choose-video"))
    button.addEventListener("click", () => fileInput.click());
  fileInput.addEventListener("change", () => {
    const [file] = fileInput.files;
    if (file) loadVideo(URL.createObjectURL(file), file.name);
  });
  const { source } = video.dataset;
  if (source) loadVideo(source, decodeURIComponent(source));
}
