// Wheel and pedal on a road with continuous actions, from held keys or an analogue stick. Each runs from -1 to 1.

// A held key winds the wheel to the angle of an ordinary bend, and only creeps on from there. The wheel runs back more
// slowly than a finger lifts, so tapping holds the angles in between. Rates are of its travel in a simulated second.
const BEND = 0.4, WINDING = 0.6, CREEPING = 0.04, UNWINDING = 1.0;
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

function wind(angle, side, seconds) {
  if (!side) return Math.sign(angle) * Math.max(Math.abs(angle) - UNWINDING * seconds, 0);
  const least = ROAD.controls.reduce((low, [, wheel]) => (wheel > 0 ? Math.min(low, wheel) : low), 1), turned = side * angle;
  return side * clamp(turned + (turned < BEND ? WINDING : CREEPING) * seconds, least, 1);
}

function steer(seconds) {
  const episode = live.state?.episode;
  if (!episode || episode.result || !driving()) return (steering.wound = 0);
  steering.wound = wind(steering.wound, isHeld("LANE_RIGHT") - isHeld("LANE_LEFT"), seconds * live.state.clock.speed);
  const action = nearestAction(isHeld("FASTER") - isHeld("SLOWER"), stickAngle() ?? steering.wound);
  if (action === episode.steady || (action && !canTakeOver()) || performance.now() - steering.sent < RESEND) return;
  send("hold", { action });
  steering.sent = performance.now();
  wish("action", action);
  showActions();
}

addEventListener("keyup", (event) => steering.keys.delete(event.key.toLowerCase()));
addEventListener("blur", () => steering.keys.clear());

