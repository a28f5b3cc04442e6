// Draws the road on the canvas: from above and behind the car, with an overhead map in a corner. Metres and radians.

const $ = (id) => document.getElementById(id);
// Writing a property again, even unchanged, makes the browser lay the page out again.
const put = (target, name, value) => target[name] === value || (target[name] = value);
const element = (tag, properties, ...children) => {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
};
const ROAD = SETUP.road;
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const turn = (from, to) => Math.atan2(Math.sin(to - from), Math.cos(to - from));
const INK = { ground: "#151b24", asphalt: "#39404b", goal: "#6b6a52", paint: "#c4c9d1", planned: "#ffffff", risky: "#ff8a3d", others: "#6cb4ee", intangible: "#8fe3b0" };
const BODIES = { ego: [47, 100, 62], traffic: [207, 62, 64] };  // hue, saturation, lightness
const CAMERA = ROAD.fast ? { back: 30, height: 17, pitch: 0.4 } : { back: 32, height: 34, pitch: 0.68 };
const CAPTIONS = { most: 6, alike: 2, aside: 12 };  // about so many metres, so that they hide no traffic
const NEAR = 4, SIGHT = 230;

// Cuts a line into pieces of at most `size`, so that each is either in front of the camera or can be left out.
function pieces(points, size) {
  return points.slice(1).flatMap((end, k) => {
    const start = points[k], length = Math.hypot(end[0] - start[0], end[1] - start[1]), count = Math.ceil(length / size);
    const at = (step) => start.map((value, axis) => value + (end[axis] - value) * step / count);
    return Array.from({ length: count }, (_, step) => ({ from: at(step), to: at(step + 1), length: length / count }));
  });
}

function paintStrips({ points, striped }) {
  const [dash, period] = ROAD.dash;
  let along = 0;
  return pieces(points, striped ? 1 : 8).flatMap(({ from: [ax, ay], to: [bx, by], length }) => {
    const painted = !striped || along % period < length, dx = 0.11 * (by - ay) / length, dy = 0.11 * (ax - bx) / length;
    const stretch = striped ? dash / length : 1, ex = ax + stretch * (bx - ax), ey = ay + stretch * (by - ay);
    along += length;
    return painted ? [[[ax + dx, ay + dy], [ex + dx, ey + dy], [ex - dx, ey - dy], [ax - dx, ay - dy]]] : [];
  });
}

const slabs = (edges) => pieces(edges, 8).map(({ from, to }) => [from.slice(0, 2), to.slice(0, 2), to.slice(2), from.slice(2)]);
const ASPHALT = ROAD.lanes.flatMap(slabs), GOALS = ROAD.goals.flatMap(slabs);
const distanceToGoal = ({ x, y }) => Math.min(...GOALS.map(([[gx, gy]]) => Math.hypot(gx - x, gy - y)));
const PAINT = ROAD.markings.flatMap(paintStrips);

// Each vehicle's place a `fraction` of the way through its path.
function placesAt(vehicles, fraction) {
  return vehicles.map(({ path, ...rest }) => {
    const at = clamp(fraction, 0, 1) * (path.length - 1), k = Math.min(Math.floor(at), path.length - 2), t = at - k;
    const [a, b] = [path[k], path[k + 1]], mix = (axis) => a[axis] + t * (b[axis] - a[axis]);
    return { x: mix(0), y: mix(1), heading: a[2] + t * turn(a[2], b[2]), speed: mix(3), ...rest };
  });
}

const eye = { x: 0, y: 0, heading: 0 };
let ground = {};  // the pieces of road around it

// The camera trails the car's sideways and turning motion, so that a lane change moves the car and not the road.
function follow(ego, seconds) {
  const share = Math.hypot(ego.x - eye.x, ego.y - eye.y) > 15 ? 1 : 1 - Math.exp(-3 * seconds);
  eye.x = ego.x;
  eye.y = ROAD.straight ? eye.y + share * (ego.y - eye.y) : ego.y;
  eye.heading = ROAD.straight ? 0 : eye.heading + share * turn(eye.heading, ego.heading);
}

// A view maps a point on or above the road to [pixels across, pixels down, depth].
function makeView(project) {
  const cos = Math.cos(eye.heading), sin = Math.sin(eye.heading);
  return ([x, y, z = 0]) => project((x - eye.x) * cos + (y - eye.y) * sin, (y - eye.y) * cos - (x - eye.x) * sin, z);
}

function chaseView(width, height) {
  const cos = Math.cos(CAMERA.pitch), sin = Math.sin(CAMERA.pitch), focal = 1.3 * Math.min(height, 0.8 * width);
  return makeView((ahead, right, z) => {
    const forward = ahead + CAMERA.back, down = CAMERA.height - z, depth = forward * cos + down * sin;
    return [width / 2 + focal * right / depth, 0.53 * height + focal * (down * cos - forward * sin) / depth, depth];
  });
}

function trace(pen, view, points) {
  const seen = points.map(view);
  if (seen.every((point) => point[2] > NEAR)) seen.forEach(([x, y], k) => (k ? pen.lineTo(x, y) : pen.moveTo(x, y)));
}

function fill(pen, view, colour, shapes) {
  pen.beginPath();
  shapes.forEach((shape) => trace(pen, view, shape));
  pen.fillStyle = colour;
  pen.fill();
}

function stroke(pen, view, colour, width, dashes, path) {
  pen.beginPath();
  trace(pen, view, path);
  Object.assign(pen, { strokeStyle: colour, lineWidth: width, lineJoin: "round" });
  pen.setLineDash(dashes);
  pen.stroke();
}

// The four corners of a part of a car. `back` and `front` are shares of its length, from its centre.
function outline({ x, y, heading, size: [length, width] }, back, front, side, z) {
  const cos = Math.cos(heading), sin = Math.sin(heading);
  return [[back, -side], [front, -side], [front, side], [back, side]].map(([a, b]) =>
    [x + a * length * cos - b * width * sin, y + a * length * sin + b * width * cos, z]);
}

function block(pen, view, bottom, top, sideColour, topColour) {
  bottom.forEach((corner, k) => fill(pen, view, sideColour, [[corner, bottom[(k + 1) % 4], top[(k + 1) % 4], top[k]]]));
  fill(pen, view, topColour, [top]);
}

function drawCar(pen, view, car, [hue, saturation, lightness]) {
  const shade = (change) => `hsl(${hue} ${saturation}% ${lightness + change}%)`;
  fill(pen, view, "#0005", [outline(car, -0.55, 0.53, 0.58, 0)]);
  block(pen, view, outline(car, -0.5, 0.5, 0.5, 0.15), outline(car, -0.49, 0.48, 0.48, 0.85), shade(-24), shade(0));
  block(pen, view, outline(car, -0.36, 0.24, 0.44, 0.85), outline(car, -0.24, 0.1, 0.37, 1.45), "#1b2430", shade(10));
}

// What cannot be hit is a diamond that the road shows through.
function drawIntangible(pen, view, thing) {
  const corners = outline(thing, -0.6, 0.6, 0.6, 0), middles = corners.map(([x, y], k) => [(x + corners[(k + 1) % 4][0]) / 2, (y + corners[(k + 1) % 4][1]) / 2]);
  fill(pen, view, `${INK.intangible}88`, [middles]);
  middles.forEach((corner, k) => fill(pen, view, `${INK.intangible}88`, [[corner, middles[(k + 1) % 4], [thing.x, thing.y, 1.6]]]));
}

// A caption stands beside its thing, or waits at the edge of the picture on that side. Each text comes once before any twice.
function drawCaptions(pen, view, width, height, [ego, ...others]) {
  const metres = (thing) => Math.hypot(thing.x - ego.x, thing.y - ego.y), times = new Map(), boxes = [];
  const passed = (thing) => view([thing.x, thing.y])[2] < view([ego.x, ego.y])[2] - 10;
  const ranked = others.filter((thing) => thing.description).toSorted((a, b) => passed(a) - passed(b) || metres(a) - metres(b))
    .map((thing) => ({ thing, time: times.set(thing.description, (times.get(thing.description) ?? 0) + 1).get(thing.description) }));
  Object.assign(pen, { font: "15px system-ui, sans-serif", textAlign: "center", textBaseline: "middle" });
  for (const { thing } of ranked.filter(({ time }) => time <= CAPTIONS.alike).toSorted((a, b) => a.time - b.time).slice(0, CAPTIONS.most)) {
    const [across, down, depth] = view([thing.x, thing.y, 1.6]), behind = depth < NEAR || down > height;
    const outside = behind || across < 0 || across > width;
    const words = outside ? `${thing.description}, ${Math.round(metres(thing) / 10) * 10} m ${behind ? "behind" : across < 0 ? "←" : "→"}` : thing.description;
    const half = pen.measureText(words).width / 2 + 6;
    const aside = (across < width / 2 ? -1 : 1) * (half + CAPTIONS.aside * height / depth);
    const box = { words, half, x: clamp(behind ? width / 2 : across + aside, half + 4, width - half - 4), y: behind ? height - 16 : Math.max(down - 12, 14) };
    const step = box.y < 0.3 * height && !outside ? 24 : -24, covers = (other) => Math.abs(other.x - box.x) < other.half + half && Math.abs(other.y - box.y) < 23;
    while (boxes.some(covers)) box.y += step;
    if (!outside) stroke(pen, (point) => point, "#ffffffaa", 1, [], [[clamp(across, box.x - half, box.x + half), box.y, Infinity], [across, down, Infinity]]);
    boxes.push(box);
  }
  for (const { words, half, x, y } of boxes) {
    pen.fillStyle = "#0e1117cc";
    pen.fillRect(x - half, y - 11, 2 * half, 22);
    pen.fillStyle = "#ffffff";
    pen.fillText(words, x, y);
  }
}

function drawPaths(pen, view, { paths, risks, executed }) {
  paths.others.forEach((path) => stroke(pen, view, `${INK.others}99`, 2, [], path));
  paths.own.forEach((path, k) => {
    if (risks[k] >= SETUP.threshold) stroke(pen, view, INK.risky, 4, [10, 7], path);
  });
  const planned = paths.own[ROAD.actions.indexOf(executed)];
  stroke(pen, view, INK.planned, 5, [], planned);
  const [x, y] = view(planned.at(-1));
  pen.beginPath();
  pen.arc(x, y, 6, 0, 2 * Math.PI);
  pen.fillStyle = INK.planned;
  pen.fill();
}

function drawGround(pen, view) {
  ["asphalt", "goal", "paint"].forEach((layer) => fill(pen, view, INK[layer], ground[layer]));
}

// What lies beyond `metres` was never sent, so the fog only has to say why.
function drawFog(pen, view, width, height, metres) {
  const [, edge] = view([eye.x + metres * Math.cos(eye.heading), eye.y + metres * Math.sin(eye.heading)]);
  const fog = pen.createLinearGradient(0, edge, 0, height);
  [[0, "#9aa3ad"], [0.15, "#9aa3ad55"], [1, "#9aa3ad11"]].forEach((stop) => fog.addColorStop(...stop));
  pen.fillStyle = fog;
  pen.fillRect(0, 0, width, height);
}

function drawChase(pen, width, height, cars, { outlook, fog }) {
  const view = chaseView(width, height);
  pen.fillStyle = INK.ground;
  pen.fillRect(0, 0, width, height);
  drawGround(pen, view);
  const haze = pen.createLinearGradient(0, 0, 0, 0.22 * height);
  haze.addColorStop(0.3, INK.ground);
  haze.addColorStop(1, `${INK.ground}00`);
  pen.fillStyle = haze;
  pen.fillRect(0, 0, width, 0.22 * height);
  if (fog) drawFog(pen, view, width, height, fog);
  if (outlook?.paths) drawPaths(pen, view, outlook);
  const [ego] = cars, depth = (car) => view([car.x, car.y])[2];
  const ring = Array.from({ length: 33 }, (_, k) => [ego.x + 3.2 * Math.cos(k * Math.PI / 16), ego.y + 3.2 * Math.sin(k * Math.PI / 16)]);
  stroke(pen, view, "#ffd23f88", 2, [], ring);
  cars.toSorted((a, b) => depth(b) - depth(a))
    .forEach((car) => (car.intangible ? drawIntangible : drawCar)(pen, view, car, car === ego ? BODIES.ego : BODIES.traffic));
  drawCaptions(pen, view, width, height, cars);
}

// The map shows what the camera cannot: the traffic behind and to the sides.
function drawMap(pen, width, height, cars) {
  const [across, down, scale] = ROAD.fast ? [96, 0.56 * height, height / 240] : [170, 170, 1.4];
  const left = width - across - 18, top = height - down - 18;
  const view = makeView((ahead, right) => [left + across / 2 + scale * right, top + 0.55 * down - scale * ahead, Infinity]);
  pen.save();
  pen.beginPath();
  pen.roundRect(left, top, across, down, 8);
  pen.fillStyle = "#0e1117";
  pen.fill();
  pen.clip();
  drawGround(pen, view);
  cars.forEach((car, k) => fill(pen, view, car.intangible ? INK.intangible : k ? INK.others : "#ffd23f", [outline(car, -0.5, 0.5, k ? 0.5 : 0.7, 0)]));
  pen.restore();
}

let drawn;

function drawRoad(canvas, cars, { outlook, fog }, seconds) {
  const pen = canvas.getContext("2d", { alpha: false }), { clientWidth: width, clientHeight: height } = canvas;
  const pixels = [width, height].map((size) => Math.round(size * devicePixelRatio));
  follow(cars[0], seconds);
  // A still picture is not drawn again, which leaves the processor to the training.
  const picture = JSON.stringify([canvas.id, pixels, cars, eye.y.toFixed(2), eye.heading.toFixed(3), outlook?.executed, outlook?.risks]);
  if (picture === drawn) return;
  drawn = picture;
  if (canvas.width !== pixels[0] || canvas.height !== pixels[1]) [canvas.width, canvas.height] = pixels;
  pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  if (!(Math.hypot(ground.x - eye.x, ground.y - eye.y) < 20)) {
    const inSight = ([[x, y]]) => Math.abs(x - eye.x) < SIGHT && Math.abs(y - eye.y) < SIGHT;
    ground = { x: eye.x, y: eye.y, asphalt: ASPHALT.filter(inSight), goal: GOALS.filter(inSight), paint: PAINT.filter(inSight) };
  }
  drawChase(pen, width, height, cars, { outlook, fog });
  drawMap(pen, width, height, cars);
}

function drawStage(cars, overlays, seconds) {
  drawRoad($("road"), cars, overlays, seconds);
  put($("conditions"), "textContent", cars[0].conditions ? `Conditions: ${cars[0].conditions}` : "");
  put($("speedometer"), "textContent", Math.abs(cars[0].speed).toFixed(0));
}

