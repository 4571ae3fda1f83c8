// The owner's view of the blind study.

import { $, api, counted, element, estimate, fillTable, onChange, percent, setText, showInvitation, showTrouble, sleep } from "./common.js";

function card({ question, a, b, neither, share, interval }, names) {
  const result = interval
    ? estimate(share, interval, `chose ${names[0]}`, [names[1], "even", names[0]])
    : [element("p", { className: "muted" }, "Nobody has chosen a side yet.")];
  const range = interval ? `95% interval ${interval.map(percent).join(" to ")}. ` : "";
  return element("section", { className: "card" }, element("h2", {}, question), element("div", {}, ...result),
    element("p", { className: "muted small" }, `${range}Votes: ${a} to ${b}, and ${neither} for no difference.`));
}

function show({ names, participants, participant_url, overall, pairs }) {
  setText($("#title"), `${names[0]} against ${names[1]}`);
  setText($("#count"), `Blind study · ${counted(participants, "participant")}`);
  $("#overall").replaceChildren(...overall.map((tally) => card(tally, names)));
  $("#pairs").hidden = pairs.length < 2;
  fillTable($("#pairs table"), pairs.map(({ title, tallies }, place) =>
    [title || `Pair ${place + 1}`, ...tallies.map(({ a = 0, b = 0 }) => `${a} to ${b}`)]));
  showInvitation(participant_url);
}

for (const showResults = onChange(show); ; await sleep(1000)) {
  try {
    showResults(await api("api/results"));
    showTrouble("");
  } catch {
    showTrouble("The server can't be reached. Trying again…");
  }
}
