// Added to the private server's pages. Label Studio has no key for a text box, and leaves Tab to the browser, whose
// place is lost at every dialog and button. Here Tab always enters or leaves the explanation, and Shift+Tab goes
// round the other controls.
(() => {
  const BOX = 'textarea[name^="explanation"]';
  let writing = false;

  const enter = (box) => {
    writing = true;
    box.focus();
    box.selectionStart = box.selectionEnd = box.value.length;
  };
  const leave = (box) => {
    writing = false;
    box.blur();
  };

  function onKey(event) {
    const box = document.querySelector(BOX);
    const otherField = event.target !== box && event.target.matches?.("textarea, input[type=text]:not(.stray-keys *)");
    const command = event.ctrlKey || event.metaKey;
    if (!box || otherField || !event.isTrusted) return;
    if (event.key === "Tab" && event.shiftKey) {
      writing = false;
    } else if (event.key === "Tab" && !command && !event.altKey) {
      event.preventDefault();
      event.stopPropagation();
      (event.target === box ? leave : enter)(box);
    } else if (event.key === "Enter" && command && writing) {
      event.stopPropagation();
      leave(box);
      const { keyCode, ctrlKey, metaKey } = event;
      document.body.dispatchEvent(new KeyboardEvent("keydown", { keyCode, ctrlKey, metaKey, bubbles: true }));
    } else if (writing && event.target !== box) {
      // A dialog that is fading out has taken the focus in the middle of a sentence.
      event.stopPropagation();
      enter(box);
    }
  }

  document.documentElement.classList.add("private-server");
  addEventListener("keydown", onKey, true);
  addEventListener("pointerdown", (event) => (writing = Boolean(event.target.closest(".lsf-text-area"))), true);
  // A saved explanation takes the focus as it appears, and would swallow the keys of the verdict.
  addEventListener("focusin", (event) => event.target.matches(BOX) && !writing && event.target.blur(), true);
})();
