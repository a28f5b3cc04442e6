// Replay of recorded episodes. It runs in the page alone, so a watching tab can use it too.

const ACTOR_NAMES = { agent: "Agent", gate: "Gate", person: "Person", oracle: "Simulated oracle", recorded: "Recorded driver" };
const SYMBOLS = { override: "◆", takeover: "●", crash: "✕", mark: "⚑" };
const replay = { listed: [], episode: null, decisions: [], marks: [], time: 0, playing: false, speed: 1 };

const replayStep = () => clamp(Math.floor(replay.time / ROAD.period + 1e-6), 0, replay.decisions.length - 1);

function timelineMarker(kind, title, share, onclick) {
  const marker = element("button", { className: kind, title, onclick }, SYMBOLS[kind]);
  marker.style.left = `${100 * share}%`;
  return marker;
}

async function listGroups() {
  const groups = await ask("/groups"), chosen = $("group").value;
  $("group").replaceChildren(...groups.map((name) => new Option(name, name, false, name === chosen)));
  replay.listed = groups.length ? await ask("/episodes", { group: $("group").value }) : [];
}

async function openLibrary() {
  await listGroups();
  if (replay.listed.length) await openEpisode(replay.listed[0]);
  else replay.episode = null;
}

// After a mark or a discard. The episode on screen stays there unless it has left the list.
async function refreshLibrary() {
  const shown = replay.episode;
  if (shown) {
    const marks = await ask("/marks", { file: shown.file });
    if (replay.episode === shown) replay.marks = marks;
  }
  await listGroups();
  const same = replay.listed.find(({ file, row }) => file === replay.episode?.file && row === replay.episode.row);
  if (!same) return openLibrary();
  replay.episode = same;
  showEpisodes();
}

function showEpisodes() {
  const rows = replay.listed.flatMap((episode) => {
    const { name, participant, at, decisions } = episode;
    const events = Object.keys(SYMBOLS).filter((kind) => episode[kind]).map((kind) => `${SYMBOLS[kind]} ${episode[kind]}`);
    const when = at && new Date(at).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
    const title = element("span", {}, `${name} · ${inSeconds(decisions)}`, element("small", {}, [participant, when].filter(Boolean).join(" · ")));
    const properties = { onclick: () => openEpisode(episode), ariaPressed: episode === replay.episode };
    return events.length || !$("eventful").checked ? [element("button", properties, title, element("span", {}, events.join("   ")))] : [];
  });
  $("episodes").replaceChildren(...rows);
}

async function openEpisode(episode) {
  const { file, row } = episode, [decisions, marks] = await Promise.all([ask("/replay", { file, row }), ask("/marks", { file })]);
  Object.assign(replay, { episode, decisions, marks, time: 0, playing: false });
  $("scrub").max = decisions.length * ROAD.period;
  $("events").replaceChildren(...decisions.flatMap(({ events }, step) => events.slice(-1).map((kind) =>
    timelineMarker(kind, events.join(", "), step / decisions.length, () => seek(step * ROAD.period)))));
  showEpisodes();
}

function seek(time) {
  Object.assign(replay, { time, playing: false });
}

function jump(direction) {
  const marked = replay.episode ? marksOn(shownEpisode()).map(({ step }) => step) : [];
  const times = replay.decisions.flatMap(({ events }, step) => (events.length || marked.includes(step) ? [step * ROAD.period] : []));
  const time = direction > 0 ? times.find((t) => t > replay.time + 1e-6) : times.findLast((t) => t < replay.time - 1e-6);
  if (time === undefined) notify(`No ${direction > 0 ? "later" : "earlier"} event in this episode.`);
  else seek(time);
}

function toggleReplay() {
  if (replay.time >= replay.decisions.length * ROAD.period) replay.time = 0;
  replay.playing = !replay.playing;
}

function whoDidWhat({ actor, risk, executed }) {
  return `${actor === "agent" && risk === null ? "Driver" : ACTOR_NAMES[actor]}: ${SETUP.names[executed]}`;
}

function describeDecision({ actor, proposed, executed, risk, executed_risk, events, pressed, why }) {
  const named = (action, score) => SETUP.names[action] + (score === null ? "" : `, risk ${score.toFixed(2)}`);
  const lines = [
    events.map((kind) => `${SYMBOLS[kind]} ${kind}`).join("   "),
    `Proposed: ${named(proposed, risk)}`,
    `Executed: ${named(executed, executed_risk)}`,
    pressed === undefined ? "" : `Keys: ${pressed.split(" ").map((action) => SETUP.names[action]).join(", ") || "none"}`,
    why,
  ];
  return [whoDidWhat({ actor, risk, executed }), lines.filter(Boolean).join("\n")];
}

function replayFrame(seconds) {
  showRequest(null);
  showCurtain(replay.episode ? null : ["Nothing to replay yet", "Episodes appear here once something has been driven."]);
  put($("stage").dataset, "empty", String(!replay.episode));
  if (!replay.episode) return;
  const end = replay.decisions.length * ROAD.period;
  if (replay.playing) replay.time = Math.min(replay.time + seconds * replay.speed, end);
  replay.playing &&= replay.time < end;
  const step = replayStep(), decision = replay.decisions[step];
  drawStage(placesAt(decision.vehicles, replay.time / ROAD.period - step), {}, seconds);
  showTransport(replay.playing ? "Pause" : "Play", replay.speed, replay.episode);
  write(["replay-title", "replay-text"], describeDecision(decision));
  $("scrub").value = replay.time;
  put($("progress"), "textContent", `${replay.time.toFixed(1)} of ${end.toFixed(0)} s\n${replay.episode.name}`);
}

