// The difference between two moments.

import { agentLink, card, choices, dim, el, empty, folded, link, pill, table } from "../dom.js";
import { count, describeGap, iso, plural, seconds, when, words } from "../format.js";
import { addLevels, byUsualOrder, describeAll, familyAmount } from "../resources.js";
import { inWords } from "./entries.js";

const SPANS = [
  ["10m", 600],
  ["1h", 3600],
  ["6h", 21600],
  ["1d", 86400],
];
const DEFAULT_SPAN = 1;
const SHOWN_ALLOCATIONS = 5;

export async function changesView({ place, moment, get }) {
  const before = (span) => (moment.instant ? iso(seconds(moment.instant) - span) : "0");
  const options = SPANS.map(([label, span]) => [label, { from: before(span), at: place.at }]);
  const from = place.from ?? options[DEFAULT_SPAN][1].from;
  const diff = await get("v1/diff", { from, to: moment.position, agent: place.agent });
  const end = ({ position }, time) => [time ? when(time) : "the empty ledger", dim(` #${position}`)];
  const title = [
    "From ",
    end(diff.from, /^\d+-/.test(from) ? from : diff.from.time),
    " to ",
    end(diff.to, moment.instant),
  ];
  const aside = [
    place.agent && el("span", "Only ", agentLink(place.agent), " · ", link({ agent: null }, "every agent")),
    link({ view: "log", from, agent: place.agent }, "The entries between"),
    choices(
      "Compare with this long before",
      options,
      options.findIndex(([, each]) => each.from === from),
    ),
  ];
  const cluster = ["frameworks", "quotas", "attach_limits"].flatMap((kind) =>
    Object.entries(diff[kind]).map(([name, change]) => ({ kind, name, change })),
  );
  const agents = diff.agents.map((agent) => withoutEchoes(agent, diff.attach_limits)).filter(Boolean);
  const same = !agents.length && !cluster.length;
  return [
    diff.from.gaps.map((gap) => el("p.notice.warn", el("strong", "Gap at the first moment. "), `${describeGap(gap)}.`)),
    card(
      title,
      aside,
      same
        ? empty(
            "No difference",
            "What came and went in between is in the log. Drag across the timeline to compare other moments.",
          )
        : netTable(diff.net),
    ),
    cluster.length > 0 && card("Across the cluster", null, clusterTable(cluster)),
    agents.length > 0 && card(["Agents ", dim(count(agents.length))], null, agentsTable(agents, from)),
  ];
}

/** Leaves out what only repeats another line: slot counts, and limits that came with the cluster's. */
function withoutEchoes(agent, clusterLimits) {
  const { attachments, attach_limits: limits, ...fields } = agent.fields;
  const own = (driver) => ["before", "after"].map((side) => inWords(limits[side]?.[driver] ?? null));
  const echoes = (driver) => {
    const [before, after] = own(driver);
    const cluster = clusterLimits[driver];
    return before === after || (cluster && before === inWords(cluster.before) && after === inWords(cluster.after));
  };
  if (limits && !Object.keys({ ...limits.before, ...limits.after }).every(echoes)) fields.attach_limits = limits;
  const left = Object.keys({ ...fields, ...agent.resources }).length + agent.allocations.length;
  return left > 0 && { ...agent, fields };
}

function netTable(net) {
  const names = new Set(Object.values(net).flatMap(Object.keys));
  const level = (name) => ({
    capacity: net.capacity[name] ?? 0,
    reserved: net.reserved[name] ?? 0,
    allocated: net.allocated[name] ?? 0,
  });
  const sums = addLevels(Object.fromEntries([...names].map((name) => [name, level(name)])));
  const signed = (family, value) =>
    value ? el("b", value > 0 ? "+" : "−", familyAmount(family, Math.abs(value))) : null;
  const columns = [...sums.keys()]
    .sort(byUsualOrder)
    .map((family) => ({ title: family, cell: (part) => signed(family, sums.get(family)[part]), kind: "number" }));
  if (!columns.length) return el("p.empty.dim", "The totals are the same.");
  return table([{ title: "Net change", cell: (part) => part }, ...columns], ["capacity", "reserved", "allocated"]);
}

const fromTo = ({ before, after }) => [dim(inWords(before), " → "), inWords(after)];

function clusterTable(rows) {
  const columns = [
    { title: "Kind", cell: (row) => words(row.kind), kind: "name" },
    { title: "Of", cell: (row) => row.name, kind: "name" },
    { title: "Change", cell: (row) => fromTo(row.change), kind: "prose wide" },
  ];
  return el("div.stacked", table(columns, rows));
}

const line = (sign, ...text) =>
  el("li", { class: { "+": "added", "−": "removed" }[sign] }, el("b.sign", sign), el("span", text));

function allocationLine({ id, before, after }) {
  const held = after ?? before;
  const name = [
    el("span.lead", link({ view: "log", allocation: id }, held.labels.name ?? id), dim(" ", held.role)),
    " ",
  ];
  if (before && after) return line("~", name, dim(describeAll(before.resources), " → "), describeAll(after.resources));
  return line(after ? "+" : "−", name, describeAll(held.resources));
}

function agentChanges({ id, change, fields, resources, allocations }) {
  const amounts = ["capacity", "reserved", "volumes"].flatMap((part) =>
    [
      ["−", resources[part]?.removed],
      ["+", resources[part]?.added],
    ].map(([sign, list]) => list?.length > 0 && line(sign, el("b.lead", part), " ", describeAll(list))),
  );
  const attribute = (list) =>
    list?.map((each) => `${each.name}:${inWords(each.text?.value ?? each.scalar?.value ?? each.ranges?.range)}`);
  const field = ([name, { before, after }]) =>
    line(
      "~",
      el("b.lead", words(name)),
      " ",
      fromTo(name === "attributes" ? { before: attribute(before), after: attribute(after) } : { before, after }),
    );
  const volumes = (side) => Object.values(fields.attached?.[side] ?? {}).flatMap(Object.keys);
  const attached = [
    ["−", "before", "after"],
    ["+", "after", "before"],
  ].map(([sign, ours, theirs]) => {
    const others = new Set(volumes(theirs));
    const only = volumes(ours).filter((name) => !others.has(name));
    return only.length > 0 && line(sign, el("b.lead", "attached"), " ", only.join(", "));
  });
  allocations.sort((a, b) => !a.after - !b.after);
  const rest = allocations.slice(SHOWN_ALLOCATIONS);
  return [
    el(
      "ul.delta",
      amounts,
      change === "changed" &&
        Object.entries(fields)
          .filter(([name]) => name !== "attached")
          .map(field),
      attached,
      allocations.slice(0, SHOWN_ALLOCATIONS).map(allocationLine),
    ),
    rest.length > 0 &&
      folded(`more-${id}`, plural(rest.length, "more allocation"), () => el("ul.delta", rest.map(allocationLine))),
  ];
}

function agentsTable(agents, from) {
  // Allocations come and go all day, so anything else comes first.
  const routine = (agent) =>
    Object.keys(agent.fields).length === 0 && Object.keys(agent.resources).every((part) => part === "allocated");
  const name = ({ id, change }) => [
    agentLink(id, change === "removed" ? { at: from, from: null } : {}),
    change !== "changed" && [" ", pill(change, change === "added" ? "good" : "bad")],
  ];
  const columns = [
    { title: "Agent", cell: name, kind: "name" },
    { title: "Difference", cell: agentChanges, kind: "prose wide" },
  ];
  return el(
    "div.stacked",
    table(
      columns,
      agents.toSorted((a, b) => routine(a) - routine(b)),
    ),
  );
}
