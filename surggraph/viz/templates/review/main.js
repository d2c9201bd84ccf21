// Starts the review page. Each part subscribes to the shared state and renders itself.

import { initializeControls } from "./controls.js";
import { initializeEventPanel } from "./event_panel.js";
import { initializeGestures } from "./gestures.js";
import { initializeGraphPanel } from "./graph_panel.js";
import { initializePlayback } from "./playback.js";
import { initializeScene } from "./scene.js";
import { initializeTimeline } from "./timeline.js";
import { initializeUrl } from "./url.js";
import { initializeVideo } from "./video.js";
import { initializeWarningPanel } from "./warning_panel.js";
import { initializeWorkflowPanel } from "./workflow_panel.js";

initializeUrl();
// The video starts to seek before the scene is drawn, so that boxes never appear on the previous frame.
initializePlayback();
initializeVideo();
initializeScene();
initializeWorkflowPanel();
initializeEventPanel();
initializeWarningPanel();
initializeGraphPanel();
initializeControls();
initializeTimeline();
initializeGestures();
document.body.dataset.ready = "true";
