// Marks wait here until the server says that it has stored them. They outlast a lost connection and a reload.

const OUTBOX = `outbox ${document.title}`, OVERDUE = 1500;  // ms
const outbox = { waiting: JSON.parse(sessionStorage[OUTBOX] ?? "[]"), sentOn: new Map() };

function keepWaiting(entries) {
  outbox.waiting = entries;
  sessionStorage[OUTBOX] = JSON.stringify(entries);
}

// `words` say what would be lost.
function post(message, words) {
  keepWaiting([...outbox.waiting, { message: { ...message, receipt: crypto.randomUUID() }, words, at: Date.now() }]);
  flushOutbox();
}

// Each is sent once on each connection. The server passes over a receipt that it has seen.
function flushOutbox() {
  if (!driving() || SETUP.study) return;
  const left = outbox.waiting.filter(({ message }) => !live.state.receipts.includes(message.receipt));
  if (left.length < outbox.waiting.length) keepWaiting(left);
  for (const { message } of left.filter(({ message }) => outbox.sentOn.get(message.receipt) !== socket)) {
    outbox.sentOn.set(message.receipt, socket);
    send(message.type, message);
  }
}

function showOutbox() {
  const late = outbox.waiting.filter(({ at }) => !live.connected || Date.now() - at > OVERDUE);
  put($("unsaved"), "hidden", !late.length || SETUP.study);
  put($("unsaved-words"), "textContent", late.map(({ words }) => words).join("\n"));
}

$("resend").onclick = () => (outbox.sentOn.clear(), flushOutbox());
$("forget").onclick = () => keepWaiting([]);
addEventListener("beforeunload", (event) => outbox.waiting.length && event.preventDefault());

