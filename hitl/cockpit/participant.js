// Who is at the keys: their name, signing in to a study, and questionnaires.

const showDialog = (dialog, wanted) => dialog.open === wanted || (wanted ? dialog.showModal() : dialog.close());

function changeName() {
  const name = $("participant").value.trim(), { participant, tally } = live.state;
  if (!name || name === participant) return;
  if (participant === SETUP.anonymous || !tally.decisions) return send("participant", { name });
  write(["whose-work", "same-person", "other-person"], [
    `This session has been ${participant}'s.`, `It was ${name} all along`, `${name} is someone else, and begins now`,
  ]);
  $("same-person").onclick = () => send("participant", { name, same_person: true });
  $("other-person").onclick = () => send("participant", { name });
  $("renaming").showModal();
}

function questionRow({ text, kind, scale, required }, row) {
  const name = `q${row}`, legend = element("legend", {}, text);
  if (kind === "text") return element("fieldset", {}, legend, element("textarea", { name, required, maxLength: MAX_WORDS, rows: 2, ariaLabel: text }));
  const points = scale.map((label, k) => element("label", {}, element("input", { type: "radio", name, value: k + 1, required }), label));
  return element("fieldset", {}, legend, element("div", {}, ...points));
}

// A questionnaire that is left and opened again keeps its ticks. The next one starts empty.
function showSurvey(survey) {
  if (survey && $("survey").dataset.id !== survey.id) {
    $("survey").close();
    $("survey").dataset.id = survey.id;
    write(["survey-title", "survey-hint"], [survey.title, survey.questions.some(({ required }) => required) ? "" : "You may leave any of them blank."]);
    $("questions").replaceChildren(...survey.questions.map(questionRow));
    $("late-name").value = "";
  }
  put($("late-name").parentElement, "hidden", SETUP.study || live.state.participant !== SETUP.anonymous);
  showDialog($("survey"), Boolean(survey));
}

// The server's next state closes the dialog, so answers are not lost with a connection.
function sendAnswers(event) {
  event.preventDefault();
  const { id, questions } = live.state.surveying, name = $("late-name").value.trim();
  const scores = questions.map(({ kind }, row) => {
    const { value } = event.target[`q${row}`];
    return (kind === "text" ? value : Number(value)) || null;
  });
  if (name) send("participant", { name, same_person: true });
  send("answers", { scores, survey: id });
}

function showParticipant({ participant, surveying, seat, study }) {
  if (document.activeElement !== $("participant")) $("participant").value = participant;
  showSurvey(seat === "driver" && surveying);
  if (!study) return;
  const signingIn = seat === "driver" && !study.signed_in;
  if (signingIn && !$("sign-in").open) {
    $("code").value = study.code;
    $("questions").replaceChildren();  // the last participant's answers
  }
  showDialog($("sign-in"), signingIn);
  put($("signed-in"), "textContent", study.signed_in ? participant : "");
}

$("participant").onfocus = () => driving() && send("pause");
$("participant").onblur = changeName;
$("participant").onkeydown = (event) => {
  if (event.key === "Escape") event.target.value = live.state.participant;
  if (!["Enter", "Escape"].includes(event.key)) return;
  event.preventDefault();  // or Enter would go on to press a button of the dialog that follows
  event.stopPropagation();
  event.target.blur();
};
$("survey").querySelector("form").onsubmit = sendAnswers;
$("leave-survey").onclick = () => send("cancel_survey");
$("survey").oncancel = (event) => (event.preventDefault(), SETUP.study || send("cancel_survey"));
$("sign-in").oncancel = (event) => event.preventDefault();
$("sign-in").querySelector("form").onsubmit = (event) => {
  event.preventDefault();
  send("participant", { name: $("code").value.trim(), scripted: Boolean(navigator.webdriver) });
};

