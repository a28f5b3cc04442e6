// Talking to the server, and telling the person what it says.

const TOKEN = new URLSearchParams(location.search).get("token");
const TAB = (sessionStorage.tab ??= crypto.randomUUID());  // a reload keeps the seat
const RETRY = 500, NOTICE = 6000;  // ms
let socket, noticeTimer;

function connect(onState, onClose) {
  socket = new WebSocket(`ws://${location.host}/ws?${new URLSearchParams({ token: TOKEN, tab: TAB })}`);
  socket.onmessage = (event) => onState(JSON.parse(event.data));
  socket.onclose = () => {
    onClose();
    setTimeout(() => connect(onState, onClose), RETRY);
  };
}

function send(type, fields = {}) {
  if (socket.readyState === WebSocket.OPEN) socket.send(JSON.stringify({ type, ...fields }));
  else notify("Not connected, so that was not sent. Try again in a moment.");
}

const address = (path, query = {}) => `${path}?${new URLSearchParams({ ...query, token: TOKEN })}`;

async function ask(path, query) {
  const response = await fetch(address(path, query));
  if (!response.ok) throw new Error((await response.json()).detail);
  return response.json();
}

// A dialog covers the road, so it shows the words itself.
function notify(text) {
  const places = [$("notice"), ...document.querySelectorAll("dialog[open] .notice")];
  places.forEach((place) => Object.assign(place, { textContent: text, hidden: !text }));
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => document.querySelectorAll(".notice").forEach((place) => (place.hidden = true)), NOTICE);
}

addEventListener("unhandledrejection", (event) => notify(event.reason.message));

