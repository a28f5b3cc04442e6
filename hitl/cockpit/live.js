// The live drive: the server's latest state, a clock that follows the server's, and the panel beside the road.

const TRAINING = { running: "Training…", finished: "Training finished", unfinished: "Training waits for labels", failed: "▲ Training failed" };
const REPORT = { ready: "Report", writing: "Updating the report…", failed: "▲ No new report: see report.log" };
const ECHO = 400;  // ms
const live = { state: null, connected: false, received: 0, time: 0, decisions: [], muted: false, audio: null };

// What the person has just asked for stands in for the server's word, so that every key shows at once.
const wishes = {};
const wish = (name, value) => driving() && (wishes[name] = { value, at: performance.now() });
const wished = (name, confirmed) => (performance.now() - wishes[name]?.at < ECHO ? wishes[name].value : confirmed);

const write = (ids, texts) => ids.forEach((id, k) => put($(id), "textContent", texts[k]));
const driving = () => live.connected && live.state.seat === "driver";
const viewing = () => document.body.dataset.view;
const replaying = () => viewing() === "replay";
const inSeconds = (decisions) => `${+(decisions * ROAD.period).toFixed(1)} s`;
const sinceState = () => (live.connected && live.state.clock.running ? (performance.now() - live.received) / 1000 : 0);

function setView(view) {
  document.body.dataset.view = view;
  document.querySelectorAll("nav button").forEach((button) => (button.ariaPressed = button.dataset.view === view));
}

function onState(state) {
  const before = live.state;
  Object.assign(live, { state, connected: true, received: performance.now() });
  const end = (state.episode?.count ?? 0) * ROAD.period;
  if (state.episode?.id !== before?.episode?.id) Object.assign(live, { time: Math.min(state.clock.time, end), decisions: [] });
  Object.assign(live.decisions, state.episode?.recent);
  if (state.episode?.pending === wishes.action?.value) delete wishes.action;
  if (state.request && state.request.id !== before?.request?.id) chime();
  if (!replaying()) setView(state.mode);
  else if (state.revision !== before?.revision) refreshLibrary();
  showParticipant(state);
  if (before && state.notice.id !== before.notice.id) notify(state.notice.text);
  if (state.refused) notify(state.refused);
  flushOutbox();
  showPanel();
}

function onClose() {
  live.connected = false;
}

// Two rising tones. Browsers only allow sound once the person has pressed something.
function chime() {
  if (live.muted || !live.audio) return;
  [660, 880, 660, 880].forEach((frequency, k) => {
    const tone = new OscillatorNode(live.audio, { frequency }), start = live.audio.currentTime + 0.14 * k;
    tone.connect(new GainNode(live.audio, { gain: 0.15 })).connect(live.audio.destination);
    tone.start(start);
    tone.stop(start + 0.11);
  });
}

function whoDrives({ mode, episode }) {
  const actor = episode?.outlook?.actor ?? episode?.last?.actor ?? "agent";
  if (episode?.result) return [actor, "The episode ends", "Nothing more is recorded until you go on."];
  if (mode === "demonstrate") return ["person", "You are driving", SETUP.study ? "With no key, the car carries on." : "Every decision is saved as a demonstration."];
  if (mode === "joint") {
    const title = { agent: "The agent's proposal wins", person: "Your proposal wins", gate: "The gate steps in" }[actor];
    return [actor, title, "Propose with a driving key. The lower risk wins."];
  }
  if (actor === "person") return [actor, "You have the wheel", `With no key, it goes back in ${inSeconds(episode.held_for)}.`];
  return [actor, actor === "gate" ? "The gate steps in" : "The agent is driving", "Any driving key takes over."];
}

function showActions() {
  const { episode } = live.state, outlook = episode?.outlook, pending = wished("action", episode?.pending);
  for (const row of document.querySelectorAll(".action")) {
    const { action } = row.dataset, risk = outlook?.risks?.[ROAD.actions.indexOf(action)], risky = risk >= SETUP.threshold;
    row.classList.toggle("pressed", action === pending);
    row.classList.toggle("risky", risky);
    row.classList.toggle("wins", action === outlook?.executed);
    row.style.setProperty("--share", `${100 * (risk ?? 0)}%`);
    put(row.querySelector(".risk"), "textContent", outlook?.risks ? `${risky ? "▲" : ""}${risk.toFixed(ROAD.controls ? 1 : 2)}` : "");
    put(row.querySelector(".agent"), "hidden", action !== outlook?.agent);
    put(row.querySelector(".gate"), "hidden", !(outlook?.actor === "gate" && action === outlook.executed));
    put(row.querySelector(".person"), "hidden", action !== (pending ?? outlook?.person));
  }
}

// A reason opens with a description of the outcome, but at a glance the judgement matters more.
function judgementFirst(reason) {
  const [, outcome, judgement] = reason.match(/^(The car .*?\)\.) (.+)$/s) ?? [null, "", reason];
  return [judgement, outcome];
}

function showPanel() {
  const { state } = live, { episode, call, training, study, report } = state, last = episode?.last;
  document.body.classList.toggle("no-reasons", study?.reasons === false);
  write(["task-title", "task-text"], [study?.place ?? (episode ? `Episode ${episode.number}` : ""), episode?.task ?? ""]);
  const [actor, ...words] = whoDrives(state);
  put($("who").dataset, "actor", actor);
  write(["who-title", "who-text"], words);
  showActions();
  put($("why"), "textContent", episode?.outlook?.why ?? "");
  write(["reason", "outcome"], judgementFirst(episode?.outlook?.reason ?? ""));
  put($("request-advice"), "textContent", episode?.outlook?.asked ? "Press a driving key" : "The risk has passed, but you still may");
  put($("request-reason"), "textContent", judgementFirst(state.request?.reason ?? "")[0]);
  put($("last"), "textContent", last ? last.why : "None yet.");
  put($("call"), "hidden", !call);
  put($("call"), "textContent", call ? `Round ${call.round} of the run is waiting for you: ${Math.max(call.decisions, 0)} decisions to go.` : "");
  put($("training"), "hidden", !training);
  put($("training").firstChild, "textContent", TRAINING[training?.state] ?? "");
  put($("training").lastChild, "textContent", training?.line ?? "");
  put($("report"), "hidden", !report);
  put($("report"), "textContent", REPORT[report] ?? "");
  put($("report"), "inert", report !== "ready");
  $("train").disabled = Boolean(call) || training?.state === "running";
  document.querySelectorAll("[data-count]").forEach((cell) => (cell.textContent = state.tally[cell.dataset.count]));
  put($("reaction"), "textContent", state.reaction === null ? "–" : `${state.reaction.toFixed(2)} s`);
}

function showTransport(verb, speed, episode) {
  put($("pause").lastChild, "textContent", verb);
  put($("discard").lastChild, "textContent", isDiscarded(episode) ? "Restore" : "Discard");
  put($("speed"), "textContent", speed === 1 ? "Real time" : `${speed}× speed`);
}

function showRequest(request) {
  put($("request"), "hidden", !request);
  if (!request) return;
  const left = Math.max(request.seconds - request.waited - sinceState(), 0);
  put($("countdown"), "textContent", `${left.toFixed(1)} s`);
  $("fuse").style.transform = `scaleX(${left / request.seconds})`;
}

// The picture runs a moment behind the server's clock, and eases towards it rather than jumping.
function advanceClock({ time, speed, lag, running }, seconds, end) {
  if (!running || !live.connected) return;
  const target = time + (sinceState() - lag) * speed, step = seconds * speed, gap = target - live.time - step;
  live.time = Math.min(Math.abs(gap) > ROAD.period ? target : live.time + step + clamp(gap, -step / 4, step / 4), end);
}

function progress({ time_limit }, ego, arrived) {
  const time = `${Math.max(live.time, 0).toFixed(0)}${time_limit ? ` of ${+time_limit.toFixed(1)}` : ""} s`;
  const goal = GOALS.length && (arrived ? "goal reached" : `goal ${distanceToGoal(ego).toFixed(0)} m away`);
  return [time, goal, live.state.seat !== "driver" && "watching"].filter(Boolean).join("\n");
}

function liveFrame(seconds) {
  showCurtain(curtain());
  const { state } = live, episode = state?.episode;
  showRequest(live.connected && state.request);
  put($("stage").dataset, "empty", String(!episode));
  if (!episode) return;
  advanceClock(state.clock, seconds, episode.count * ROAD.period);
  const at = live.time / ROAD.period, step = clamp(Math.floor(at), Math.max(episode.count - 3, -1), episode.count - 1);
  const { vehicles, arrived, fog } = episode.recent[step], cars = placesAt(vehicles, at - step);
  drawStage(cars, { outlook: episode.outlook, fog }, seconds);
  const verb = hasEnded(episode) ? "Next" : wished("paused", state.paused) ? "Play" : "Pause";
  showTransport(verb, wished("speed", state.clock.speed), episode);
  $("beat").style.transform = `scaleX(${clamp(at - episode.count + 1, 0, 1)})`;
  $("elapsed").firstChild.style.transform = `scaleX(${clamp(at / shownEpisode().span, 0, 1)})`;
  put($("progress"), "textContent", progress(episode, cars[0], arrived));
}

