// The gallery view: follows the run, and says what its answers show.

import { $, api, counted, estimate, fillTable, onChange, percent, setText, showInvitation, showTrouble, sleep, whole } from "./common.js";
import { showArchive } from "./elites.js";

const POLL_MS = 1000;
const VERDICTS = {
  true: "More answers should still help",
  false: "More answers are unlikely to help much",
  null: "Too early to say whether more answers help",
};

function showAccuracy({ advice, advising, fits, answered }) {
  $("#accuracy").hidden = !answered && !advice;
  $("#verdict").dataset.helps = advice?.more_answers_help ?? null;
  if (advice) {
    const [low, high] = advice.interval.map(percent), gain = 100 * advice.gain_from_doubling;
    $("#estimate").replaceChildren(...estimate(advice.accuracy, advice.interval, `95% interval ${low} to ${high}`, ["0%", "chance", "100%"]));
    setText($("#verdict"), VERDICTS[advice.more_answers_help]);
    setText($("#caveats"),
      `Tested on ${counted(advice.tested, "random answer")}. The last doubling of answers ` +
      `${gain < 0 ? "cost" : "gained"} ${Math.abs(gain).toFixed(1)} points. They support ${advice.axes} ${advice.axes === 1 ? "axis" : "axes"}.`);
  } else {
    setText($("#verdict"), advising ? "Working it out…" : VERDICTS.null);
    setText($("#caveats"), "An estimate needs 20 answers to random questions.");
  }
  const tested = fits.map((fit, place) => ({ ...fit, place })).filter((fit) => fit.held_out);
  fillTable($("#fits"), tested.slice(-6).map((fit) =>
    [fit.place + 1, whole(fit.judgments), `${Math.round(fit.accuracy * fit.held_out)} of ${fit.held_out}`]));
}

function showPeople({ people, participant_url, wanted }) {
  $("#people").hidden = !people.length && !wanted;
  $("#answers").hidden = !people.length;
  fillTable($("#people table"), people.map((person) => [
    person.name || "Simulated judge",
    whole(person.answers),
    person.repeats ? `${person.agreed} of ${person.repeats}` : "–",
    person.weight.toFixed(2),
  ]));
  showInvitation(wanted ? participant_url : undefined);
}

function showState({ title, finished, iteration, answered, budget, participant_url, animated }) {
  setText($("#title"), title || "Gallery");
  $("#views").hidden = !participant_url;
  $("#play").hidden = !animated;
  const answers = budget ? `${whole(answered)} of ${counted(budget, "answer")}` : counted(answered, "answer");
  const stage = finished ? "Finished" : iteration === null ? "Live" : `Iteration ${whole(iteration)}`;
  setText($("#stage"), stage);
  setText($("#count"), answered || budget ? answers : "");
  $("#state").classList.toggle("live", !finished);
}

function showGone(status) {
  const reopen = status?.reopen_command ? ` For details and downloads, run: ${status.reopen_command}` : "";
  $("#trouble").classList.toggle("expected", Boolean(status?.finished));
  showTrouble(status?.finished ? `The run is over, and its server has stopped.${reopen}` : "The server can't be reached. Trying again…");
}

const showStatus = onChange((status) => [showState, showAccuracy, showPeople].forEach((show) => show(status)));

for (let status, version; ; await sleep(POLL_MS)) {
  let reached = true;
  try {
    status = await api("api/status");
    showTrouble("");
    showStatus(status);
    if (status.version !== version) showArchive(await api("api/elites"));
    version = status.version;
  } catch {
    reached = false;
    version = undefined;
    showGone(status);
  }
  $("#downloads").hidden = $("#save-solution").hidden = !reached;
  if (!reached && status?.finished) $("#views").hidden = $("#play").hidden = true;
}
