// Resource-hours over the picked period, or else over the timeline's, up to the picked moment.

import { agentLink, card, choices, dim, el, empty, link, table } from "../dom.js";
import { count, duration, percent, when } from "../format.js";
import { byUsualOrder, familyOf, inFamilyUnit, isSize } from "../resources.js";

const GROUPINGS = ["role", "framework", "agent"];
const GIB = 2 ** 30;

const capital = (word) => word[0].toUpperCase() + word.slice(1);

export async function usageView({ place, moment, get }) {
  const by = place.by ?? GROUPINGS[0];
  const startsLater = Date.parse(place.start) > Date.parse(moment.instant);
  const reply = await get("v1/usage", { from: place.from ?? (startsLater ? null : place.start), to: place.at, by });
  const families = sumByFamily(reply.usage);
  const names = [...families.keys()].sort(byUsualOrder);
  const family = families.has(place.resource) ? place.resource : names[0];
  const hours = (value) => duration(value * 3600);
  const aside = [
    el("span", `${when(reply.from)} to ${when(reply.to)} (${hours(reply.period_hours)})`),
    choices(
      "Group by",
      GROUPINGS.map((each) => [each, { by: each }]),
      GROUPINGS.indexOf(by),
    ),
  ];
  const unobserved = `${hours(reply.unobserved_hours)} of this period (${percent(reply.unobserved_hours, reply.period_hours)}) was not observed.`;
  return [
    reply.unobserved_hours > 0 && el("p.notice.warn", `${unobserved} Through a gap, the last known state counts.`),
    card(
      family ? `Usage of ${family} by ${by}` : "Usage",
      aside,
      family
        ? usageTable(by, family, [...families.get(family).values()])
        : empty("Nothing was allocated or reserved in this period"),
    ),
  ];
}

function sumByFamily(usage) {
  const families = new Map();
  for (const { group, resource, allocated_hours: allocated, reserved_hours: reserved } of usage) {
    const family = familyOf(resource);
    if (!families.has(family)) families.set(family, new Map());
    const groups = families.get(family);
    if (!groups.has(group)) groups.set(group, { group, allocated: 0, reserved: 0 });
    const unit = isSize(resource) ? inFamilyUnit(resource, 1) / GIB : 1;
    groups.get(group).allocated += allocated * unit;
    groups.get(group).reserved += reserved * unit;
  }
  return families;
}

function usageTable(by, family, rows) {
  const unit = isSize(family) ? "GiB-hours" : `${family}-hours`;
  const sum = rows.reduce((total, row) => total + row.allocated, 0);
  const most = rows.reduce((highest, row) => Math.max(highest, row.allocated, row.reserved), 0);
  const name = ({ group }) =>
    group === null ? dim(`no ${by}`) : by === "agent" ? agentLink(group) : link({ view: "log", [by]: group }, group);
  const bar = (row, part) => el("i", { class: part, style: { width: `${(100 * row[part]) / most}%` } });
  const hours = (value) => (value ? count(value < 100 ? value : Math.round(value)) : null);
  const heading = (part) => [el("i.key", { class: part }), ` ${capital(part)} ${unit}`];
  const columns = [
    { title: capital(by), cell: name, kind: "name" },
    { title: heading("allocated"), cell: (row) => hours(row.allocated), kind: "number" },
    { title: "Share", cell: (row) => dim(percent(row.allocated, sum)), kind: "number" },
    { title: heading("reserved"), cell: (row) => hours(row.reserved), kind: "number" },
    { title: "", cell: (row) => el("span.hours", bar(row, "allocated"), bar(row, "reserved")), kind: "half" },
  ];
  return table(
    columns,
    rows.toSorted((a, b) => b.allocated - a.allocated || b.reserved - a.reserved),
  );
}
