// Replay of recorded episodes. It runs in the page alone, so a watching tab can use it too.

const SYMBOLS = { override: "◆", takeover: "●", crash: "✕" };
const replay = { listed: [], episode: null, decisions: [], time: 0, playing: false, speed: 1 };

const replayStep = () => clamp(Math.floor(replay.time / ROAD.period + 1e-6), 0, replay.decisions.length - 1);
const element = (tag, properties, ...children) => {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
};

async function openLibrary() {
  const groups = await ask("/groups");
  $("group").replaceChildren(...groups.map((name) => new Option(name)));
  if (groups.length) await openGroup();
}

async function openGroup() {
  replay.listed = await ask("/episodes", { group: $("group").value });
  await openEpisode(replay.listed[0]);
}

function showEpisodes() {
  const rows = replay.listed.flatMap((episode, k) => {
    const marks = Object.keys(SYMBOLS).filter((kind) => episode[kind]).map((kind) => `${SYMBOLS[kind]} ${episode[kind]}`);
    const name = `Episode ${k + 1} · ${+(episode.decisions * ROAD.period).toFixed(1)} s`;
    const properties = { onclick: () => openEpisode(episode), ariaPressed: episode === replay.episode };
    return marks.length || !$("eventful").checked ? [element("button", properties, name, element("span", {}, marks.join("   ")))] : [];
  });
  $("episodes").replaceChildren(...rows);
}

async function openEpisode(episode) {
  const decisions = await ask("/replay", { file: episode.file, row: episode.row });
  Object.assign(replay, { episode, decisions, time: 0, playing: false });
  $("scrub").max = decisions.length * ROAD.period;
  $("events").replaceChildren(...decisions.flatMap(({ events }, step) => events.slice(-1).map((kind) => {
    const marker = element("button", { className: kind, title: events.join(", "), onclick: () => seek(step * ROAD.period) }, SYMBOLS[kind]);
    marker.style.left = `${100 * step / decisions.length}%`;
    return marker;
  })));
  showEpisodes();
}

function seek(time) {
  Object.assign(replay, { time, playing: false });
}

function jump(direction) {
  const times = replay.decisions.flatMap(({ events }, step) => (events.length ? [step * ROAD.period] : []));
  const time = direction > 0 ? times.find((t) => t > replay.time + 1e-6) : times.findLast((t) => t < replay.time - 1e-6);
  if (time === undefined) notify(`No ${direction > 0 ? "later" : "earlier"} event in this episode.`);
  else seek(time);
}

function toggleReplay() {
  if (replay.time >= replay.decisions.length * ROAD.period) replay.time = 0;
  replay.playing = !replay.playing;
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
  const who = actor === "person" ? "Person" : actor === "agent" && risk === null ? "Driver" : ACTOR_NAMES[actor];
  return [`${who}: ${SETUP.names[executed]}`, lines.filter(Boolean).join("\n")];
}

function replayFrame(seconds) {
  showRequest(null);
  showCurtain(replay.episode ? null : ["Nothing to replay yet", "Episodes appear here once something has been driven."]);
  if (!replay.episode) return;
  const end = replay.decisions.length * ROAD.period;
  if (replay.playing) replay.time = Math.min(replay.time + seconds * replay.speed, end);
  replay.playing &&= replay.time < end;
  const step = replayStep(), decision = replay.decisions[step];
  drawRoad(placesAt(decision.vehicles, replay.time / ROAD.period - step), null, seconds);
  showTransport(!replay.playing, replay.speed);
  write(["replay-title", "replay-text"], describeDecision(decision));
  $("scrub").value = replay.time;
  put($("progress"), "textContent", `${replay.time.toFixed(1)} of ${end.toFixed(0)} s · replay`);
}

