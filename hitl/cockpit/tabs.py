"""The open tabs. One sits in the driver's seat and the others watch."""

import asyncio
import json
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field

from fastapi import WebSocket, WebSocketDisconnect, status
from pydantic import ValidationError

from hitl.cockpit.drive_loop import DriveLoop, State
from hitl.cockpit.messages import MESSAGE

MAX_TABS = 16
MAX_RATE = 100  # messages a second from one tab


@dataclass(eq=False)
class Tab:
    socket: WebSocket
    name: str  # chosen by the page, and kept when it reconnects
    stale: asyncio.Event = field(default_factory=asyncio.Event)
    refused: str | None = None  # why its last message was ignored


class Tabs:
    """Lives on the server's event loop. A slow tab skips states, so it holds nobody up."""

    def __init__(self, cockpit: DriveLoop) -> None:
        self._cockpit = cockpit
        self._open: set[Tab] = set()
        self._driver: Tab | None = None
        self._state: State | None = None

    def show(self, state: State) -> None:
        self._state = state
        for tab in self._open:
            tab.stale.set()

    async def serve(self, socket: WebSocket, name: str) -> None:
        await socket.accept()
        if len(self._open) >= MAX_TABS:
            return await socket.close(status.WS_1013_TRY_AGAIN_LATER, f"At most {MAX_TABS} tabs can be open.")
        tab = Tab(socket, name)
        self._open.add(tab)
        # A tab that reconnects may be back before its old connection is known to be dead.
        if self._driver is None or (name and self._driver.name == name):
            self._seat(tab)
        sending = asyncio.create_task(self._send(tab))
        try:
            await self._listen(tab)
        finally:
            sending.cancel()
            self._open.remove(tab)
            if self._driver is tab:
                self._seat(None)

    def _seat(self, tab: Tab | None) -> None:
        self._driver = tab
        self._cockpit.seat(None if tab is None else tab.name)

    async def _listen(self, tab: Tab) -> None:
        arrivals: deque[float] = deque(maxlen=MAX_RATE)
        while (event := await tab.socket.receive())["type"] == "websocket.receive":
            arrivals.append(time.monotonic())
            if len(arrivals) == MAX_RATE and arrivals[-1] - arrivals[0] < 1:
                return await tab.socket.close(status.WS_1008_POLICY_VIOLATION, f"Over {MAX_RATE} messages a second.")
            tab.refused = self._take(tab, event.get("text") or "")
            if tab.refused:
                tab.stale.set()

    def _take(self, tab: Tab, text: str) -> str | None:
        try:
            message = MESSAGE.validate_json(text)
        except ValidationError as error:
            return f"A message was not understood: {error.errors()[0]['msg'][:200]}"
        if message.type == "claim" and self._driver is None:
            self._seat(tab)
        if self._driver is not tab:
            return "This tab only watches."
        self._cockpit.post(message)
        return None

    async def _send(self, tab: Tab) -> None:
        with suppress(WebSocketDisconnect, RuntimeError):  # the listener sees the same closing, and tidies up
            while await tab.stale.wait():
                tab.stale.clear()
                if self._state is not None:
                    seat = "driver" if self._driver is tab else "watcher" if self._driver else "vacant"
                    own, tab.refused = {"seat": seat, "refused": tab.refused}, None
                    shown = self._state.seen_from(tab.name, self._driver is tab)
                    await tab.socket.send_text(json.dumps(shown | own, separators=(",", ":")))
