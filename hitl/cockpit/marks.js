// Marking decisions as bad, the marks on the timeline, and the dialog that explains one.

const explaining = { episode: null, step: 0, time: 0, resume: false };

// The episode on screen, live or replayed. `decisions` may have gaps after a reload.
function shownEpisode() {
  if (replaying()) {
    const { episode, decisions, marks } = replay;
    return episode && { ...episode, decisions, marks, count: decisions.length, span: decisions.length, step: replayStep() };
  }
  const episode = live.state?.episode;
  if (!episode) return null;
  const { file, count, number, time_limit } = episode, span = Math.max((time_limit ?? 0) / ROAD.period, count, 1);
  const step = clamp(Math.floor(live.time / ROAD.period), 0, count - 1);
  return { file, row: 0, name: `Episode ${number}`, decisions: live.decisions, marks: live.state.marks ?? [], count, span, step };
}

// The person's marks on it, by step, as they will be once the outbox is empty.
function marksOn({ file, row: first, count, marks }) {
  const byRow = new Map(marks.map((mark) => [mark.row, mark]));
  for (const { message } of outbox.waiting.filter(({ message }) => message.file === file)) {
    if (message.type === "mark") byRow.set(message.row, { ...byRow.get(message.row), ...message });
    else byRow.delete(message.row);
  }
  const own = [...byRow.values()].map((mark) => ({ ...mark, step: mark.row - first })).filter(({ step }) => step >= 0 && step < count);
  return own.sort((a, b) => a.step - b.step);
}

const momentName = ({ name }, step) => `${name} at ${inSeconds(step)}`;

function markable() {
  const episode = shownEpisode();
  if (live.state.seat !== "driver") notify("This tab only watches.");
  else if (!episode?.count) notify("Nothing has happened yet that could be marked.");
  else return episode;
}

function postMark(episode, step, words = {}) {
  const said = words.explanation ? `: “${words.explanation}”` : "";
  post({ type: "mark", file: episode.file, row: episode.row + step, ...words }, `Bad, ${momentName(episode, step)}${said}`);
}

function postUnmark(episode, step) {
  post({ type: "unmark", file: episode.file, row: episode.row + step }, `Remove the mark on ${momentName(episode, step)}`);
}

function mark() {
  const episode = markable();
  if (episode) postMark(episode, episode.step);
}

function unmark() {
  const episode = shownEpisode();
  if (episode && marksOn(episode).some(({ step }) => step === episode.step)) postUnmark(episode, episode.step);
  else send("unmark");
}

// Someone who drives presses B first and finds the words later. In a replay, they have stopped where they mean.
function explain(chosen) {
  const episode = markable();
  if (!episode) return;
  const last = replaying() ? null : marksOn(episode).at(-1);
  Object.assign(explaining, { episode, resume: driving() && !replaying() && !wished("paused", live.state.paused) });
  if (explaining.resume) send("pause");
  replay.playing = false;
  $("explanation").querySelector("form").reset();
  chooseMoment(chosen ?? (last && !last.explanation ? last.step : episode.step));
  $("explanation").showModal();
}

// Words that have been typed go along to the other moment.
async function chooseMoment(wanted) {
  const { episode } = explaining, step = clamp(wanted, 0, episode.count - 1), form = $("explanation").querySelector("form");
  const own = marksOn(episode).find((mark) => mark.step === step), untouched = form.explanation.value === form.explanation.defaultValue;
  Object.assign(explaining, { step, time: 0 });
  if (untouched) {
    form.explanation.value = form.explanation.defaultValue = own?.explanation ?? "";
    form.category.value = own?.category ?? "";
  }
  write(["moment-name", "moment-state"], [momentName(episode, step), own ? "You marked this as bad." : "Saving marks this as bad."]);
  $("remove-mark").hidden = !own;
  $("on-screen").hidden = step === episode.step;
  $("on-screen").textContent = `Where I paused (${inSeconds(episode.step)})`;
  if (!episode.decisions[step]) Object.assign(episode.decisions, await ask("/replay", { file: episode.file, row: episode.row }));
}

// The decision plays over and over, with a short rest at its end.
function explanationFrame(seconds) {
  const decision = explaining.episode.decisions[explaining.step];
  put($("moment-action"), "textContent", decision ? whoDidWhat(decision) : "");
  put($("moment"), "hidden", !decision);
  explaining.time = (explaining.time + seconds) % (ROAD.period + 1);
  if (decision) drawRoad($("moment"), placesAt(decision.vehicles, explaining.time / ROAD.period), {}, seconds);
}

function showMarks() {
  const episode = shownEpisode(), marks = episode ? marksOn(episode) : [], key = JSON.stringify([episode?.file, episode?.span, marks]);
  if ($("marks").dataset.key === key) return;
  $("marks").dataset.key = key;
  $("marks").replaceChildren(...marks.map(({ step, explanation }) => {
    const title = `Your mark at ${inSeconds(step)}${explanation ? `: ${explanation}` : ""}`;
    return timelineMarker("mark", title, step / episode.span, () => (replaying() && seek(step * ROAD.period), explain(step)));
  }));
}

$("explanation").querySelector("form").onsubmit = ({ target }) => {
  postMark(explaining.episode, explaining.step, { explanation: target.explanation.value, category: target.category.value });
};
$("explanation").onclose = () => explaining.resume && driving() && send("resume");
$("explanation").onkeydown = (event) => {
  const shift = { PageUp: -1, PageDown: 1 }[event.key];
  if (shift) chooseMoment(explaining.step + shift);
};
$("earlier").onclick = () => chooseMoment(explaining.step - 1);
$("later").onclick = () => chooseMoment(explaining.step + 1);
$("on-screen").onclick = () => chooseMoment(explaining.episode.step);
$("remove-mark").onclick = () => (postUnmark(explaining.episode, explaining.step), $("explanation").close());

