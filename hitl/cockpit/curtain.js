// What is written across the road when the car is not being driven.

const ENDINGS = {
  crashed: "✕ Crashed", success: "Made it", unfinished: "The goal was not reached in time", off_road: "✕ Left the road", stopped: "Stopped",
};
const isDiscarded = ({ file }) => file.startsWith("discarded/");
// The server is a decision ahead of the picture.
const hasEnded = (episode) => Boolean(episode?.result) && (isDiscarded(episode) || episode.result === "stopped" || live.time >= episode.count * ROAD.period);

function afterEpisode({ episode, mode }) {
  if (SETUP.study) return [ENDINGS[episode.result], "Press Enter to go on."];
  if (isDiscarded(episode)) return [`Episode ${episode.number} is discarded`, "Press Enter for the next one, or X to keep it after all."];
  const kept = mode === "demonstrate" && episode.hands_off ? "is saved, but you pressed no key in it" : "is saved";
  return [ENDINGS[episode.result], `Episode ${episode.number} ${kept}.\nPress Enter for the next one, B to mark its end as bad, or X to discard it.`];
}

function curtain() {
  if (!live.connected) return ["Not connected", "The drive is paused and resumes on reconnecting. A restarted cockpit has a new URL."];
  const { seat, episode, paused, surveying, study } = live.state;
  if (seat === "vacant") return ["Paused", "The tab that was driving has left."];
  if (study && seat === "watcher") return ["In use", "Someone else is taking part. A study cannot be watched."];
  if (surveying || study?.signed_in === false) return null;
  if (!episode) return ["Getting ready…", ""];
  if (document.activeElement === $("participant")) return ["Paused", "Type the name, then press Enter."];
  if (hasEnded(episode)) return afterEpisode(live.state);
  if (!paused) return null;
  if (seat === "watcher") return ["Paused", "Another tab is driving."];
  if (episode.count) return ["Paused", "Press P to go on."];
  return [study?.place ?? "Ready", [...(study?.instructions ?? []), episode.task, "Press P to start."].join("\n")];
}

function showCurtain(words) {
  put($("curtain"), "hidden", !words);
  write(["curtain-title", "curtain-text"], words ?? ["", ""]);
  put($("claim"), "hidden", !(live.connected && live.state.seat === "vacant"));
}

