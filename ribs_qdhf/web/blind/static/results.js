// The owner's view of the blind study.

import { $, api, counted, element, estimate, fillTable, onChange, percent, reasonFor, setText, showInvitation, showTrouble, sleep } from "./common.js";

function card({ question, a, b, neither, share, interval }, names) {
  const result = interval
    ? estimate(share, interval, `chose ${names[0]}`, [names[1], "even", names[0]])
    : [element("p", { className: "muted" }, "Nobody has chosen a side yet.")];
  const range = interval ? `95% interval ${interval.map(percent).join(" to ")}. ` : "";
  return element("section", { className: "card" }, element("h2", {}, question), element("div", {}, ...result),
    element("p", { className: "muted small" }, `${range}Votes: ${a} for ${names[0]}, ${b} for ${names[1]}, and ${neither} for no difference.`));
}

function contest({ names, tallies }, alone) {
  return element("section", { className: "contest" }, element("h2", { hidden: alone }, names.join(" against ")),
    element("div", { className: "sets" }, ...tallies.map((tally) => card(tally, names))));
}

function pairRow({ title, a, b, a_source, b_source, tallies }, place) {
  const lines = (...texts) => element("div", {}, ...texts.map((text) => element("span", {}, text)));
  const sources = element("span", { className: "muted small" }, a_source && `${a_source} and ${b_source}`);
  return [lines(`${place + 1}. ${title}`, sources), ...tallies.map((votes) => lines(`${a}: ${votes.a ?? 0}`, `${b}: ${votes.b ?? 0}`))];
}

function show({ contests, participants, participant_url, pairs }) {
  const alone = contests.length === 1;
  setText($("#title"), alone ? contests[0].names.join(" against ") : counted(contests.length, "comparison"));
  setText($("#count"), `Blind study · ${counted(participants, "participant")}`);
  $("#overall").replaceChildren(...contests.map((each) => contest(each, alone)));
  fillTable($("#pairs table"), pairs.map(pairRow));
  showInvitation(participant_url);
}

for (const showResults = onChange(show); ; await sleep(1000)) {
  const results = await api("api/results").catch((error) => showTrouble(`${reasonFor(error)} Trying again…`));
  if (!results) continue;
  showResults(results);
  showTrouble("");
}
