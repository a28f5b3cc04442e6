"""How quickly and how smoothly the cockpit answers scripted keys in Chromium, alone and while training runs.

python experiments/cockpit.py RUN    # a finished run, which is copied and not changed
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path

import numpy as np
from playwright.sync_api import Page, sync_playwright

from hitl.storage.journal import Journal

KEYS, GAP = 18, 1.37  # s apart: each has a decision to itself, and falls in another part of it
PROBE = """
window.probe = { keys: [], frames: [] };
addEventListener("keydown", (event) => {
  if (!event.key.startsWith("Arrow")) return;
  const at = event.timeStamp, painted = () => probe.keys.push([performance.timeOrigin + at, performance.now() - at]);
  const look = () => (document.querySelector(".pressed") ? setTimeout(painted) : requestAnimationFrame(look));
  requestAnimationFrame(look);
});
const frame = (now) => {
  probe.frames.push([now, document.getElementById("beat")?.style.transform]);
  requestAnimationFrame(frame);
};
requestAnimationFrame(frame);
"""


def cpu_seconds(page: Page) -> float:
    """Of the page's own process, which unlike wall time says little about what else the machine is doing."""
    session = page.context.new_cdp_session(page)
    session.send("Performance.enable")
    return next(
        each["value"] for each in session.send("Performance.getMetrics")["metrics"] if each["name"] == "ProcessTime"
    )


def measure(page: Page, run: Path) -> dict[str, float]:
    """Drive one episode of joint execution."""
    page.get_by_text("Press P to start.").wait_for()
    page.keyboard.press("p")
    time.sleep(1.5)
    page.evaluate("probe.keys = [], probe.frames = []")
    spent = cpu_seconds(page)
    for _ in range(KEYS):
        page.keyboard.press("ArrowDown")
        time.sleep(GAP)
    probe, spent = page.evaluate("probe"), cpu_seconds(page) - spent
    page.keyboard.press("p")
    rows = Journal(run).read("SELECT at, pressed FROM decisions WHERE episode = (SELECT MAX(episode) FROM decisions)")
    saved = np.array([datetime.fromisoformat(row["at"]).timestamp() for row in rows])
    applied = [at for at, row in zip(saved, rows, strict=True) for _ in row["pressed"].split()]
    pressed_at, shown_after = np.array(probe["keys"]).T
    times, beats = zip(*probe["frames"], strict=True)
    return {
        "load_average": os.getloadavg()[0],
        "key_to_screen_ms_median": np.median(shown_after),
        "key_to_screen_ms_worst": shown_after.max(),
        "keys_recorded_share": len(applied) / KEYS,
        "key_to_saved_decision_s_worst": max(at - key / 1000 for at, key in zip(applied, pressed_at, strict=False)),
        "seconds_a_decision": (saved[-1] - saved[0]) / (len(saved) - 1),
        "frames_a_second": 1000 / np.diff(times).mean(),
        "page_cpu_ms_a_frame": 1000 * spent / len(times),
        "frames_without_motion_share": np.mean(np.array(beats[1:]) == np.array(beats[:-1])),
    }


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        run = shutil.copytree(sys.argv[1], Path(scratch) / "run")
        command = [sys.executable, "-m", "hitl", "drive", run, "--no-browser"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
                page = browser.new_page(viewport={"width": 1280, "height": 720})
                page.set_default_timeout(300_000)
                page.add_init_script(PROBE)
                page.goto(server.stdout.readline().split()[-1])
                page.get_by_text("Press P to start.").wait_for()
                page.keyboard.press("3")
                page.locator(".action .agent:visible").wait_for()
                results = {"alone": measure(page, run)}
                page.click("#train")
                page.get_by_text("Training…").wait_for()
                results["while_training"] = measure(page, run)
                results["while_training"]["still_training"] = page.get_by_text("Training…").count()
            finally:
                server.terminate()
    print(json.dumps({name: {key: round(float(v), 3) for key, v in row.items()} for name, row in results.items()}))


if __name__ == "__main__":
    main()
