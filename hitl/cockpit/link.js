// Talking to the server, and telling the person what it says.

const TOKEN = new URLSearchParams(location.search).get("token");
const TAB = crypto.randomUUID();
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
}

async function ask(path, query = {}) {
  const response = await fetch(`${path}?${new URLSearchParams({ ...query, token: TOKEN })}`);
  if (!response.ok) throw new Error((await response.json()).detail);
  return response.json();
}

function notify(text) {
  Object.assign($("notice"), { textContent: text, hidden: false });
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => ($("notice").hidden = true), NOTICE);
}

addEventListener("unhandledrejection", (event) => notify(event.reason.message));

