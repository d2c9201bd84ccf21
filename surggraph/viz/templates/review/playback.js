// Plays the operation, by the video's clock if there is one, and keeps the video at the cursor.

import { data, findStep, stepCount } from "./data.js";
import { getElement } from "./dom.js";
import { goToStep, state, subscribe } from "./state.js";
import { getVideoTime, isVideoReady, seekVideo, video } from "./video.js";

let isPlaying = false;
let frameRequest = 0;
// The playback position, and the step that was last derived from it. Any other step comes from the user.
let timeS = 0;
let playedStep = -1;

function followCursor() {
  timeS = data.times[state.step];
  playedStep = state.step;
  seekVideo(timeS);
  // play() restarts a video that has ended, and rejects if pause() interrupts it.
  if (isPlaying && isVideoReady() && video.currentTime < video.duration) video.play().catch(() => {});
  else video.pause();
}

function advance(previousMs) {
  frameRequest = requestAnimationFrame((nowMs) => {
    timeS = isVideoReady() && !video.paused ? getVideoTime() : timeS + Math.max(0, nowMs - previousMs) / 1000;
    playedStep = findStep(timeS);
    goToStep(playedStep);
    if (playedStep === stepCount - 1) togglePlayback();
    else advance(nowMs);
  });
}

export function togglePlayback() {
  isPlaying = !isPlaying;
  getElement("play").textContent = isPlaying ? "Pause" : "Play";
  if (isPlaying && state.step === stepCount - 1) goToStep(0);
  // On pause, this returns the video to the frame that the step's boxes belong to.
  followCursor();
  if (isPlaying) advance(performance.now());
  else cancelAnimationFrame(frameRequest);
}

export function initializePlayback() {
  subscribe(["step"], () => state.step === playedStep || followCursor());
  video.addEventListener("sourcechange", followCursor);
}
