// The live drive: the server's latest state, a clock that follows the server's, and the panel beside the road.

const ACTOR_NAMES = { agent: "Agent", gate: "Gate", person: "You", oracle: "Simulated oracle", recorded: "Recorded driver" };
const ENDINGS = { crashed: "✕ Crashed", success: "Made it", unfinished: "The goal was not reached", off_road: "✕ Left the road" };
const TRAINING = { running: "Training…", finished: "Training finished", unfinished: "Training waits for labels", failed: "▲ Training failed" };
const ECHO = 400;  // ms
const live = { state: null, connected: false, received: 0, time: 0, muted: false, audio: null };

// What the person has just asked for stands in for the server's word, so that every key shows at once.
const wishes = {};
const wish = (name, value) => driving() && (wishes[name] = { value, at: performance.now() });
const wished = (name, confirmed) => (performance.now() - wishes[name]?.at < ECHO ? wishes[name].value : confirmed);

const write = (ids, texts) => ids.forEach((id, k) => put($(id), "textContent", texts[k]));
const driving = () => live.connected && live.state.seat === "driver";
const viewing = () => document.body.dataset.view;
const sinceState = () => (live.connected && live.state.clock.running ? (performance.now() - live.received) / 1000 : 0);

function setView(view) {
  document.body.dataset.view = view;
  document.querySelectorAll("nav button").forEach((button) => (button.ariaPressed = button.dataset.view === view));
}

function onState(state) {
  const before = live.state;
  Object.assign(live, { state, connected: true, received: performance.now() });
  if (state.episode?.id !== before?.episode?.id) live.time = state.clock.time;
  if (state.episode?.pending === wishes.action?.value) delete wishes.action;
  if (state.request && state.request.id !== before?.request?.id) chime();
  if (before && state.notice.id !== before.notice.id) notify(state.notice.text);
  if (state.refused) notify(state.refused);
  if (viewing() !== "replay") setView(state.mode);
  if (document.activeElement !== $("participant")) $("participant").value = state.participant;
  const surveying = state.surveying && state.seat === "driver";
  if (surveying && !$("survey").open) $("survey").showModal();
  if (!surveying && $("survey").open) $("survey").close();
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
  const actor = episode?.outlook?.actor ?? "agent";
  if (mode === "demonstrate") return ["person", "You are driving", "Every decision is saved as a demonstration."];
  if (mode === "joint") {
    const title = { agent: "The agent's proposal wins", person: "Your proposal wins", gate: "The gate steps in" }[actor];
    return [actor, title, "Propose with a driving key. The lower risk wins."];
  }
  if (actor === "person") return [actor, "You have the wheel", `With no key, it goes back in ${+(episode.held_for * ROAD.period).toFixed(1)} s.`];
  return [actor, actor === "gate" ? "The gate steps in" : "The agent is driving", "Any driving key takes over."];
}

function showActions() {
  const { episode } = live.state, outlook = episode?.outlook, pending = wished("action", episode?.pending);
  for (const row of document.querySelectorAll(".action")) {
    const { action } = row.dataset, risk = outlook?.risks[ROAD.actions.indexOf(action)], risky = risk >= SETUP.threshold;
    row.classList.toggle("pressed", action === pending);
    row.classList.toggle("risky", risky);
    row.classList.toggle("wins", action === outlook?.executed);
    row.style.setProperty("--share", `${100 * (risk ?? 0)}%`);
    put(row.querySelector(".risk"), "textContent", outlook ? `${risky ? "▲" : ""}${risk.toFixed(ROAD.controls ? 1 : 2)}` : "");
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
  const { state } = live, { episode, call, training } = state, last = episode?.last;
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
  put($("call"), "textContent", call ? `Round ${call.round} of the run is waiting for you: ${call.decisions} decisions to go.` : "");
  put($("training"), "hidden", !training);
  put($("training").firstChild, "textContent", TRAINING[training?.state] ?? "");
  put($("training").lastChild, "textContent", training?.line ?? "");
  $("train").disabled = Boolean(call) || training?.state === "running";
  document.querySelectorAll("[data-count]").forEach((cell) => (cell.textContent = state.tally[cell.dataset.count]));
  put($("reaction"), "textContent", state.reaction === null ? "–" : `${state.reaction.toFixed(2)} s`);
}

// What, if anything, is written across the road.
function curtain() {
  if (!live.connected) return ["Not connected", "The drive is paused and resumes on reconnecting. A restarted cockpit has a new URL."];
  const { seat, episode, paused, surveying } = live.state;
  if (seat === "vacant") return ["Paused", "The tab that was driving has left."];
  if (!episode) return surveying ? ["Session over", ""] : ["Getting ready…", ""];
  if (episode.result && live.time >= episode.count * ROAD.period) return [ENDINGS[episode.result], "Saved. The next episode follows."];
  if (!paused) return null;
  if (seat === "watcher") return ["Paused", "Another tab is driving."];
  return episode.count ? ["Paused", "Press P to go on."] : ["Ready", `${ROAD.goals.length ? "Reach the pale stretch of road. " : ""}Press P to start.`];
}

function showCurtain(words) {
  put($("curtain"), "hidden", !words);
  write(["curtain-title", "curtain-text"], words ?? ["", ""]);
  put($("claim"), "hidden", !(live.connected && live.state.seat === "vacant"));
}

function showTransport(paused, speed) {
  put($("pause").lastChild, "textContent", paused ? "Play" : "Pause");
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

function liveFrame(seconds) {
  showCurtain(curtain());
  const { state } = live, episode = state?.episode;
  showRequest(live.connected && state.request);
  if (!episode) return;
  advanceClock(state.clock, seconds, episode.count * ROAD.period);
  const at = live.time / ROAD.period, step = clamp(Math.floor(at), Math.max(episode.count - 3, -1), episode.count - 1);
  drawRoad(placesAt(episode.motions[step], at - step), episode.outlook, seconds);
  showTransport(wished("paused", state.paused), wished("speed", state.clock.speed));
  $("beat").style.transform = `scaleX(${clamp(at - episode.count + 1, 0, 1)})`;
  put($("progress"), "textContent", `${Math.max(live.time, 0).toFixed(0)} s into the episode${state.seat === "driver" ? "" : " · watching"}`);
}

