// The gallery view: follows the run, and says what its answers show.

import { expectNotes, setArchive } from "./archive.js";
import { $, api, counted, embedded, estimate, fillTable, onChange, percent, reasonFor, setText, showInvitation, showTrouble, sleep, whole }
  from "./common.js";
import "./elites.js";
import "./axes.js";
import "./detail.js";
import "./starred.js";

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
    const axes = advice.axes ? ` They support ${advice.axes} ${advice.axes === 1 ? "axis" : "axes"}.` : "";
    const plain = advice.plain_accuracy ? `, of which the features' own distance predicts ${percent(advice.plain_accuracy)}` : "";
    const side = advice.favoured_side ? " The answers nearly always pick the same side." : "";
    $("#estimate").replaceChildren(...estimate(advice.accuracy, advice.interval, `95% interval ${low} to ${high}`, ["0%", "chance", "100%"]));
    setText($("#verdict"), VERDICTS[advice.more_answers_help]);
    setText($("#caveats"),
      `Tested on ${counted(advice.tested, "random answer")}${plain}. The last doubling of answers ` +
      `${gain < 0 ? "cost" : "gained"} ${Math.abs(gain).toFixed(1)} points.${axes}${side}`);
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
    person.name || "Not a person",
    whole(person.answers),
    person.repeats ? `${person.agreed} of ${person.repeats}` : "–",
    person.weight.toFixed(2),
  ]));
  showInvitation(wanted ? participant_url : undefined);
}

function showState({ title, legend, finished, iteration, answered, budget, participant_url, animated }) {
  setText($("#title"), title || "Gallery");
  setText($("#legend"), legend ?? "");
  document.title = `${title || "Gallery"} · ribs-qdhf`;
  $("#views").hidden = !participant_url;
  $("#play").hidden = !animated;
  const answers = budget ? `${whole(answered)} of ${counted(budget, "answer")}` : counted(answered, "answer");
  const stage = finished ? "Finished" : iteration === null ? "Live" : `Iteration ${whole(iteration)}`;
  setText($("#stage"), stage);
  setText($("#count"), answered || budget ? answers : "");
  $("#state").classList.toggle("live", !finished);
}

function showFailure(error, status) {
  const over = Boolean(status?.finished && !error.status);
  const reopen = status?.reopen_command ? ` To open it again, run: ${status.reopen_command}` : "";
  $("#trouble").classList.toggle("expected", over);
  showTrouble(over ? `The gallery's server has stopped.${reopen}` : `${reasonFor(error)} Trying again…`);
}

const showStatus = onChange((status) => [showState, showAccuracy, showPeople].forEach((show) => show(status)));

for (let status, version; ; await sleep(POLL_MS)) {
  const takeNotes = expectNotes();
  let listing, failure;
  try {
    status = await api("api/status");
    if (status.version !== version) listing = await api("api/elites");
  } catch (error) {
    failure = error;
  }
  version = failure ? undefined : status.version;
  $("#downloads").hidden = Boolean(failure || embedded);
  if (failure) {
    showFailure(failure, status);
    continue;
  }
  showTrouble("");
  showStatus(status);
  takeNotes(status);
  if (listing) setArchive(listing);
  if (embedded) break;
}
