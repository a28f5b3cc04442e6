// Each clip is an SVG animation. Its controls read and set that animation's own clock.
for (const player of document.querySelectorAll(".replay")) {
  const svg = player.querySelector("svg"), button = player.querySelector("button"), slider = player.querySelector("input");
  const { start, seconds, drivers } = JSON.parse(player.dataset.timeline);
  const loop = svg.querySelector("animate").getSimpleDuration();
  const play = (playing) => {
    playing ? svg.unpauseAnimations() : svg.pauseAnimations();
    button.textContent = playing ? "Pause" : "Play";
  };
  const write = (selector, text) => {
    const element = player.querySelector(selector);
    if (element.textContent !== text) element.textContent = text;
  };
  const show = () => {
    const now = Math.min(svg.getCurrentTime() % loop, seconds);
    const driver = drivers.findLast(([since]) => since <= start + now + 1e-3)[1];
    slider.value = now;
    write(".clock", `${(start + now).toFixed(1)} s`);
    write(".driver", `${driver} drives`);
    player.dataset.driver = driver;
  };
  slider.max = seconds;
  slider.oninput = () => { play(false); svg.setCurrentTime(slider.valueAsNumber); show(); };
  button.onclick = () => play(svg.animationsPaused());
  show();
  setInterval(show, 100);
}
