// Keys, gamepad and buttons, and the frame loop.

const DRIVING_KEYS = {
  arrowleft: "LANE_LEFT", arrowright: "LANE_RIGHT", arrowup: "FASTER", arrowdown: "SLOWER", " ": "IDLE",
  a: "LANE_LEFT", d: "LANE_RIGHT", w: "FASTER", s: "SLOWER",
};
const BUTTON_KEYS = {
  p: "pause", "-": "slower", "+": "faster", "=": "faster", h: "hand-back", b: "mark", e: "explain", u: "unmark", x: "discard", m: "mute",
};
const REPLAY_KEYS = { arrowleft: "previous", arrowright: "next", " ": "pause" };
// The W3C standard gamepad: A, B, Y, the triggers, Start and the D-pad.
const PAD_KEYS = { 0: " ", 1: "b", 3: "h", 6: "s", 7: "w", 9: "p", 12: "w", 13: "s", 14: "arrowleft", 15: "arrowright" };
const STICK = 0.6;  // how far counts as a press
let padHeld = new Set();

const canTakeOver = () => live.state.mode !== "intervention" || !wished("paused", live.state.paused);

// The key lights up at once, without waiting for the server.
function press(action, repeated) {
  const episode = live.state?.episode;
  if (!episode || episode.result || !ROAD.actions.includes(action) || !live.connected) return;
  if (!canTakeOver()) return notify("The drive is paused, so there is nothing to take over. Press P first.");
  if (repeated && action === wished("action", episode.pending)) return;
  send("press", { action });
  wish("action", action);
  showActions();
}

// Returns whether the key means something.
function useKey(key, repeated) {
  const goesOn = key === "enter" && !replaying() && hasEnded(live.state.episode);
  const id = goesOn ? "pause" : (replaying() && REPLAY_KEYS[key]) || BUTTON_KEYS[key];
  const button = $(id) ?? document.querySelectorAll("nav button")[parseInt(key) - 1], action = !replaying() && DRIVING_KEYS[key];
  if (button?.checkVisibility() && !repeated) button.click();
  if (!button && action) press(action, repeated);
  return Boolean(button || action);
}

function pollGamepads() {
  const held = new Set();
  for (const pad of navigator.getGamepads().filter(Boolean)) {
    pad.buttons.forEach((button, k) => button.pressed && PAD_KEYS[k] && held.add(PAD_KEYS[k]));
    [["arrowleft", "arrowright"], ["w", "s"]].forEach((keys, axis) => Math.abs(pad.axes[axis]) > STICK && held.add(keys[+(pad.axes[axis] > 0)]));
  }
  if (live.state && !document.querySelector("dialog[open]")) held.forEach((key) => padHeld.has(key) || useKey(key, false));
  padHeld = held;
}

function discard() {
  const episode = shownEpisode();
  if (!episode?.count) return notify("Nothing has been driven in this episode. An earlier one can be discarded in Replay.");
  send(isDiscarded(episode) ? "restore" : "discard", { file: episode.file });
}

function changeSpeed(direction) {
  const now = replaying() ? replay.speed : wished("speed", live.state.clock.speed);
  const speed = (direction > 0 ? SPEEDS.find((each) => each > now) : SPEEDS.findLast((each) => each < now)) ?? now;
  if (replaying()) return (replay.speed = speed);
  send("speed", { speed });
  wish("speed", speed);
}

function togglePause() {
  if (hasEnded(live.state.episode)) return send("next");
  const paused = !wished("paused", live.state.paused);
  send(paused ? "pause" : "resume");
  wish("paused", paused);
}

function chooseView(view) {
  if (view === "replay") {
    if (driving()) send("pause");
    setView(view);
    return openLibrary();
  }
  setView(live.state.mode);
  if (view !== live.state.mode) send("mode", { mode: view });
}

const CLICKS = {
  pause: () => (replaying() ? toggleReplay() : togglePause()),
  slower: () => changeSpeed(-1),
  faster: () => changeSpeed(1),
  "hand-back": () => send("hand_back"),
  previous: () => jump(-1),
  next: () => jump(1),
  mute: () => ($("mute").lastChild.textContent = (live.muted = !live.muted) ? "Unmute" : "Mute"),
  train: () => send("train"),
  "end-session": () => send("end_session"),
  claim: () => send("claim"),
  explain: () => explain(),
  mark,
  unmark,
  discard,
};
Object.entries(CLICKS).forEach(([id, act]) => ($(id).onclick = act));
document.querySelectorAll("nav button").forEach((button) => (button.onclick = () => chooseView(button.dataset.view)));
document.querySelectorAll(".action").forEach((button) => (button.onclick = () => press(button.dataset.action, false)));
document.documentElement.style.setProperty("--threshold", `${100 * SETUP.threshold}%`);

$("group").onchange = () => ($("group").blur(), openLibrary());
$("eventful").onchange = showEpisodes;
$("scrub").oninput = () => seek($("scrub").valueAsNumber);
// Or a later Enter, meant for the next episode, would press the same button again.
addEventListener("pointerup", (event) => event.target.closest("dialog") || event.target.closest("button")?.blur());
$("report").href = address("/report");
document.querySelectorAll("[data-closes]").forEach((button) => (button.onclick = () => button.closest("dialog").close()));

addEventListener("keydown", (event) => {
  const typing = event.target.matches("#participant") || document.querySelector("dialog[open]");
  const key = event.key.toLowerCase();
  if (!live.state || typing || event.ctrlKey || event.metaKey || event.altKey || !useKey(key, event.repeat)) return;
  event.preventDefault();
  steering.keys.add(key);
});
for (const gesture of ["keydown", "pointerdown"]) addEventListener(gesture, () => (live.audio ??= new AudioContext()));
// Nobody can supervise a tab that they cannot see.
document.addEventListener("visibilitychange", () => document.hidden && driving() && send("pause"));

let lastFrame = performance.now();
function frame(now) {
  requestAnimationFrame(frame);
  const seconds = Math.max(now - lastFrame, 0) / 1000;
  lastFrame = now;
  pollGamepads();
  if (ROAD.controls && !replaying()) steer(seconds);
  ($("explanation").open ? explanationFrame : replaying() ? replayFrame : liveFrame)(seconds);
  showMarks();
  showOutbox();
}

connect(onState, onClose);
requestAnimationFrame(frame);
