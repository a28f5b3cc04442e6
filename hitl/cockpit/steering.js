// Wheel and pedal on a road with continuous actions, from held keys or an analogue stick. Each runs from -1 to 1.

const WINDING = 1.2;  // of the wheel's travel, for each simulated second that a key is held
const DEAD_ZONE = 0.08;  // of the stick
const RESEND = 60;  // ms, which keeps well under the server's limit on messages
const steering = { keys: new Set(), wound: 0, sent: 0 };

const isHeld = (meaning) => [...steering.keys, ...padHeld].some((key) => DRIVING_KEYS[key] === meaning);

// The agent's action that is nearest to a setting, since steps are recorded on its grid. Null is hands off.
function nearestAction(pedal, wheel) {
  const distances = ROAD.controls.map((setting) => Math.hypot(setting[0] - pedal, setting[1] - wheel));
  const action = ROAD.actions[distances.indexOf(Math.min(...distances))];
  return action === "IDLE" ? null : action;
}

// The stick is squared, so that most of its travel is for the small angles that most driving needs.
function stickAngle() {
  const tilt = navigator.getGamepads().find((pad) => Math.abs(pad?.axes[0]) > DEAD_ZONE)?.axes[0];
  return tilt && tilt * Math.abs(tilt);
}

function steer(seconds) {
  const episode = live.state?.episode;
  if (!episode || episode.result || !driving()) return;
  const side = isHeld("LANE_RIGHT") - isHeld("LANE_LEFT"), least = ROAD.controls.reduce((low, [, wheel]) => (wheel > 0 ? Math.min(low, wheel) : low), 1);
  steering.wound = side * clamp(side * steering.wound + WINDING * seconds * live.state.clock.speed, least, 1);
  const action = nearestAction(isHeld("FASTER") - isHeld("SLOWER"), stickAngle() ?? steering.wound);
  if (action === episode.steady || performance.now() - steering.sent < RESEND) return;
  send("hold", { action });
  steering.sent = performance.now();
  wish("action", action);
  showActions();
}

addEventListener("keyup", (event) => steering.keys.delete(event.key.toLowerCase()));
addEventListener("blur", () => steering.keys.clear());

