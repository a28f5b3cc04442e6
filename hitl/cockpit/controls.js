// Keys, gamepad and buttons, and the frame loop.

const DRIVING_KEYS = {
  arrowleft: "LANE_LEFT", arrowright: "LANE_RIGHT", arrowup: "FASTER", arrowdown: "SLOWER", " ": "IDLE",
  a: "LANE_LEFT", d: "LANE_RIGHT", w: "FASTER", s: "SLOWER",
};
const BUTTON_KEYS = { p: "pause", "-": "slower", "+": "faster", "=": "faster", h: "hand-back", b: "mark", e: "explain", u: "unmark", m: "mute" };
const REPLAY_KEYS = { arrowleft: "previous", arrowright: "next", " ": "pause" };
// The W3C standard gamepad: A, B, Y, the triggers, Start and the D-pad.
const PAD_KEYS = { 0: " ", 1: "b", 3: "h", 6: "s", 7: "w", 9: "p", 12: "w", 13: "s", 14: "arrowleft", 15: "arrowright" };
const STICK = 0.6;  // how far counts as a press
const RECENT = 6000;  // ms in which "explain" refers to the latest mark, not to the present moment
let padHeld = new Set(), marked = null;

const replaying = () => viewing() === "replay";

// The key lights up at once, without waiting for the server.
function press(action, repeated) {
  const episode = live.state?.episode;
  if (!episode || episode.result || !ROAD.actions.includes(action) || !live.connected) return;
  if (repeated && action === wished("action", episode.pending)) return;
  send("press", { action });
  wish("action", action);
  showActions();
}

// Returns whether the key means something.
function useKey(key, repeated) {
  const button = $((replaying() && REPLAY_KEYS[key]) || BUTTON_KEYS[key]) ?? document.querySelectorAll("nav button")[parseInt(key) - 1];
  if (button && !repeated) button.click();
  if (!button && DRIVING_KEYS[key] && !replaying()) press(DRIVING_KEYS[key], repeated);
  return Boolean(button || DRIVING_KEYS[key]);
}

function pollGamepads() {
  const held = new Set();
  for (const pad of navigator.getGamepads().filter(Boolean)) {
    pad.buttons.forEach((button, k) => button.pressed && PAD_KEYS[k] && held.add(PAD_KEYS[k]));
    [["arrowleft", "arrowright"], ["w", "s"]].forEach((keys, axis) => Math.abs(pad.axes[axis]) > STICK && held.add(keys[+(pad.axes[axis] > 0)]));
  }
  if (!document.querySelector("dialog[open]")) held.forEach((key) => padHeld.has(key) || useKey(key, false));
  padHeld = held;
}

function presentMoment() {
  if (replaying()) return replay.episode && { file: replay.episode.file, row: replay.decisions[replayStep()].row };
  const episode = live.state?.episode;
  return episode?.count ? { file: episode.file, row: clamp(Math.floor(live.time / ROAD.period), 0, episode.count - 1) } : null;
}

function mark() {
  const moment = presentMoment();
  if (!moment) return notify("Nothing has happened yet that could be marked.");
  send("mark", moment);
  notify("Marking…");
  marked = { moment, at: performance.now() };
}

function unmark() {
  send("unmark", presentMoment() ?? {});
  marked = null;
}

function explain() {
  if (!(performance.now() - marked?.at < RECENT)) {
    marked = null;
    mark();
  }
  if (!marked || !driving()) return;
  const wasRunning = !live.state.paused, form = $("explanation").querySelector("form");
  send("pause");
  form.reset();
  form.onsubmit = () => send("mark", { ...marked.moment, explanation: form.explanation.value, category: form.category.value || null });
  $("explanation").onclose = () => {
    marked = null;
    if (wasRunning) send("resume");
  };
  $("explanation").showModal();
}

function changeSpeed(direction) {
  const now = replaying() ? replay.speed : wished("speed", live.state.clock.speed);
  const speed = (direction > 0 ? SPEEDS.find((each) => each > now) : SPEEDS.findLast((each) => each < now)) ?? now;
  if (replaying()) return (replay.speed = speed);
  send("speed", { speed });
  wish("speed", speed);
}

function togglePause() {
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
  mark,
  explain,
  unmark,
};
Object.entries(CLICKS).forEach(([id, act]) => ($(id).onclick = act));
document.querySelectorAll("nav button").forEach((button) => (button.onclick = () => chooseView(button.dataset.view)));
document.querySelectorAll(".action").forEach((button) => (button.onclick = () => press(button.dataset.action, false)));
document.documentElement.style.setProperty("--threshold", `${100 * SETUP.threshold}%`);

$("group").onchange = () => ($("group").blur(), openGroup());
$("eventful").onchange = showEpisodes;
$("scrub").oninput = () => seek($("scrub").valueAsNumber);
$("participant").onfocus = () => driving() && send("pause");
$("participant").onchange = ({ target }) => {
  send("participant", { name: target.value.trim() });
  target.blur();
};
$("survey").querySelector("form").onsubmit = (event) => {
  event.preventDefault();  // the server's next state closes it, so answers are not lost with a connection
  const rows = [...event.target.querySelectorAll("tr")].slice(1);
  send("answers", { scores: rows.map((row) => Number(row.querySelector(":checked")?.value) || null) });
};
$("survey").onclose = () => live.state.surveying || $("survey").querySelector("form").reset();

addEventListener("keydown", (event) => {
  const typing = event.target.matches("#participant, select") || document.querySelector("dialog[open]");
  const key = event.key.toLowerCase();
  if (typing || event.ctrlKey || event.metaKey || event.altKey || !useKey(key, event.repeat)) return;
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
  (replaying() ? replayFrame : liveFrame)(seconds);
}

connect(onState, onClose);
requestAnimationFrame(frame);
