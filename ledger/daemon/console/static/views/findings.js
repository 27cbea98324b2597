// Findings: those open at the picked moment, and those that had cleared by then.

import { href } from "../address.js";
import { agentLink, card, choices, dim, el, empty, entryLink, folded, link, pill, table } from "../dom.js";
import { count, duration, seconds, words } from "../format.js";
import { asJson } from "./entries.js";

const PAGE_FINDINGS = 500;

export async function findingsView({ place, moment, get }) {
  const [{ findings }, history] = await Promise.all([
    get("v1/findings", { at: place.at, agent: place.agent }),
    get("v1/findings/history", {
      from: place.from,
      to: moment.position,
      agent: place.agent,
      before: place.before,
      limit: PAGE_FINDINGS,
    }),
  ]);
  const codes = [
    ...new Set([...findings, ...history.findings].map((each) => each.code).concat(place.code ?? [])),
  ].sort();
  const wanted = (each) => !place.code || each.code === place.code;
  const open = findings.filter(wanted).toReversed();
  const cleared = history.findings.filter((each) => each.cleared_at && wanted(each)).toReversed();
  const options = [["All", { code: null }], ...codes.map((code) => [words(code), { code }])];
  const aside = [
    place.agent && el("span", "Only ", agentLink(place.agent), " · ", link({ agent: null }, "every agent")),
    codes.length > 0 && choices("Code", options, codes.indexOf(place.code) + 1),
  ];
  const older =
    history.total > history.findings.length &&
    el("a.more", { href: href({ before: history.findings[0].position }) }, "Older");
  return [
    card(
      ["Open ", dim(count(open.length))],
      aside,
      open.length ? findingsTable(open, moment) : empty("Nothing is wrong at this moment"),
    ),
    card(
      ["Cleared ", dim(count(cleared.length))],
      null,
      cleared.length ? findingsTable(cleared, moment) : empty("None has cleared by this moment"),
      older,
    ),
  ];
}

/** All of `findings` are open, or all are cleared. */
export function findingsTable(findings, moment) {
  const cleared = Boolean(findings[0].cleared_at);
  // A cleared finding is best seen as it opened.
  const agent = (each) => each.agent && agentLink(each.agent, cleared ? { at: each.position, from: null } : {});
  const evidence = (each) =>
    folded(`evidence-${each.id}`, "Evidence", () => asJson(each.first_evidence ?? each.evidence));
  const columns = [
    { title: "Code", cell: (each) => pill(words(each.code), cleared ? "" : "warn") },
    { title: "Agent", cell: agent, kind: "name" },
    {
      title: "What",
      cell: (each) => el("div.what", el("span", each.first_message ?? each.message), evidence(each)),
      kind: "prose wide",
    },
    { title: "Opened", cell: (each) => entryLink(each.since, each.position) },
    cleared && { title: "Cleared", cell: (each) => entryLink(each.cleared_at, each.cleared_position) },
    {
      title: cleared ? "Lasted" : "Age",
      cell: (each) => duration(seconds(each.cleared_at ?? moment.instant) - seconds(each.since)),
      kind: "number",
    },
  ];
  return el("div.stacked", table(columns.filter(Boolean), findings));
}
