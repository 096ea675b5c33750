// Predicts one row as the Python estimators do. Users' text is only ever set as text.
"use strict";
const model = JSON.parse(document.getElementById("model").textContent);
const byId = (id) => document.getElementById(id);
const sum = (values) => values.reduce((total, value) => total + value, 0);
const dot = (first, second) => sum(first.map((value, j) => value * second[j]));
const clip = (value, low, high) => Math.min(Math.max(value, low), high);
const expit = (value) => 1 / (1 + Math.exp(-value));
const normalised = (values) => values.map((value) => value / sum(values));
const LARGEST_LOG_HAZARD = 300;
const MILLISECONDS_PER_DAY = 86400000;
// The column of the table that each coefficient belongs to.
const owners = model.columns.flatMap((column) =>
  Array(column.kind === "text" ? column.levels.length - 1 : 1).fill(column.name));

// A field's number, or NaN if it is empty. What is no number stops the prediction.
function read(id, name, problems) {
  const field = byId(id), text = field.value.trim();
  if (text === "") return NaN;
  if (field.type === "date") return field.valueAsNumber / MILLISECONDS_PER_DAY;
  // 1,200 could be a thousand or one, so only a comma that cannot group digits is a decimal mark.
  const spelled = /^[-+]?[1-9]\d{0,2},\d{3}$/.test(text) ? "" : text.replace(",", ".");
  const value = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i.test(spelled) ? Number(spelled) : NaN;
  if (!Number.isFinite(value)) problems.push(`${name} must be a number such as 1200 or 1.2.`);
  return value;
}

// The row as the model's columns, with NaN for what is left empty.
function readRow(problems, flags) {
  return model.columns.flatMap((column, position) => {
    const id = `column-${position}`, value = read(id, column.name, problems);
    const outside = column.range !== null && (value < column.range[0] || value > column.range[1]);
    byId(id).setAttribute("aria-invalid", outside);
    if (outside) {
      flags.push(`${column.name} is outside the training range, ${column.range_text}. Check its units.`);
    }
    if (column.kind !== "text") return [value];
    return column.levels.slice(1).map((_, level) => (Number.isNaN(value) ? NaN : +(value === level + 1)));
  });
}

// A column's straight part, its bends and its factor in products; see curves/basis.py.
function expand(basis, value, j) {
  const cosineCount = basis.lines[0].length - 1;
  if (Number.isNaN(value)) return { held: basis.mean[j], bends: Array(1 + cosineCount).fill(0), factor: 0 };
  const inside = clip(value, basis.low[j], basis.high[j]);
  const levelled = inside + basis.sd[j] * Math.tanh((value - inside) / basis.sd[j]);
  const squashed = (x) => Math.asinh((x - basis.median[j]) / basis.spread[j]);
  const [first, last] = [squashed(basis.low[j]), squashed(basis.high[j])];
  const angle = Math.PI * clip((squashed(levelled) - first) / (last - first), 0, 1);
  const z = (levelled - basis.mean[j]) / basis.sd[j];
  const bends = basis.lines[0].map((intercepts, order) => {
    if (!basis.bendable[j]) return 0;
    const curve = order ? Math.SQRT2 * Math.cos((order + 1) * angle) : squashed(levelled);
    const slope = basis.lines[1][order][j];
    return (curve - intercepts[j] - slope * z) * (order ? 1 : basis.sd[j] / slope);
  });
  return { held: basis.smooth[j] ? levelled : value, bends, factor: z + bends[0] / basis.sd[j] };
}

const filled = (row) => row.map((value, j) => (Number.isNaN(value) ? model.fill[j] : value));
const total = (list) => sum(list.map((term) => term[1]));

// What each term adds to the linear predictor `k`, as pairs of a name and a number.
function terms(row, slopes, curves, k) {
  if (!curves) return filled(row).map((value, j) => [owners[j], slopes[j] * value]);
  const parts = row.map((value, j) => expand(curves.basis, value, j));
  const own = parts.map((part, j) => [owners[j], slopes[j] * part.held + curves.squash[k][j] * part.bends[0]]);
  curves.bent.forEach((j, b) => {
    own[j][1] += dot(curves.cosines[k].map((byColumn) => byColumn[b]), parts[j].bends.slice(1));
  });
  return own.concat(curves.products[k].map((coef, pair) => {
    const [i, j] = [curves.pairs[0][pair], curves.pairs[1][pair]];
    return [`${owners[i]}:${owners[j]}`, coef * parts[i].factor * parts[j].factor];
  }));
}

function classChances(eta, row) {
  if (model.draws) {
    return [sum(model.draws.map((draw) => expit(dot(draw, [1, ...filled(row)])))) / model.draws.length];
  }
  if (model.family === "ordinal") {
    const atMost = [0, ...model.thresholds.map((threshold) => expit(threshold - eta[0])), 1];
    return model.classes.map((_, k) => atMost[k + 1] - atMost[k]);
  }
  if (model.family === "multinomial") return normalised(eta.map((value) => Math.exp(value - Math.max(...eta))));
  return model.family === "one_vs_rest" ? normalised(eta.map(expit)) : eta.map(expit);
}

// The cumulative incidence of the first cause, whose hazards are those of estimators/baseline.py.
function incidence(etas, stratum, entry, time) {
  const { starts, times, log_hazards: logHazards } = model.baseline;
  let survival = 1, risk = 0, before = etas.map(() => 0);
  for (let step = starts[stratum]; step < starts[stratum + 1] && times[step] <= time; step++) {
    const hazards = etas.map((eta, k) => Math.exp(Math.min(eta + logHazards[k][step], LARGEST_LOG_HAZARD)));
    // An event at time 0 counts unless the row is known to have entered later.
    const gains = hazards.map((hazard, k) => (entry && times[step] <= entry ? 0 : hazard - before[k]));
    const fall = -survival * Math.expm1(-sum(gains));
    if (fall > 0) risk += fall * gains[0] / sum(gains);
    survival -= fall;
    before = hazards;
  }
  return risk;
}

// Each result as its label, its value or null, and whether that is a share.
function results(eta, row, { stratum, entry, horizon }) {
  const baseline = model.baseline;
  if (baseline) {
    const etas = [eta[0], ...baseline.competitors.map(({ coef, curves }) => total(terms(row, coef, curves, 0)))];
    const last = baseline.last_times[stratum];
    return (baseline.horizons ?? [horizon]).map((time) => (time > last
      ? [`No risk by time ${time}: the last follow-up of this ${baseline.strata_name} is ${last}.`, null]
      : [`Risk of the event ${entry ? `from time ${entry} ` : ""}by time ${time}`, incidence(etas, stratum, entry, time), true]));
  }
  if (model.classes.length) {
    const chances = classChances(eta, row), labels = model.classes.slice(-chances.length);
    return chances.map((chance, k) => [`Probability that ${model.target} is ${labels[k]}`, chance, true]);
  }
  const mean = { gaussian: (value) => value, binomial: expit }[model.family] ?? Math.exp;
  return [[`Predicted value of ${model.target}`, mean(eta[0]), model.family === "binomial"]];
}

// The fields that are no columns. Only an entry that the model was fitted without may be left empty.
function readExtras(problems) {
  const extras = { offset: 0, exposure: 1, stratum: 0, entry: 0, horizon: 0 };
  for (const id of Object.keys(extras).filter(byId)) {
    if (id === "entry" && !model.baseline.entry_name && byId(id).value.trim() === "") continue;
    const name = byId(id).labels[0].textContent;
    extras[id] = read(id, name, problems);
    if (byId(id).value.trim() === "") problems.push(`Fill in “${name}”.`);
  }
  if (extras.exposure <= 0) problems.push(`${model.exposure} must be above 0.`);
  if (extras.horizon < 0 || extras.horizon > model.baseline?.last_time) {
    problems.push(`The time must be from 0 to the last follow-up, ${model.baseline.last_time}.`);
  }
  if (extras.entry < 0 || (extras.entry && extras.entry >= extras.horizon)) {
    problems.push("The risk must run from a time of 0 or more to a later one, on the same scale.");
  }
  return extras;
}

function element(tag, ...children) {
  const node = document.createElement(tag);
  node.append(...children);
  return node;
}

function showResult([label, value, isShare]) {
  if (value === null) return element("p", label);
  const figure = element("data", isShare ? `${(100 * value).toFixed(1)}%` : String(Number(value.toPrecision(4))));
  figure.value = value;
  return element("p", `${label}: `, element("b", figure));
}

function showTerms(byPredictor) {
  const totals = new Map();
  byPredictor.forEach((list, k) => list.forEach(([name, value]) => {
    const label = byPredictor.length > 1 ? `${model.classes[k]}: ${name}` : name;
    totals.set(label, (totals.get(label) ?? 0) + value);
  }));
  byId("terms")?.replaceChildren(...[...totals].map(([label, value]) =>
    element("tr", element("td", label), element("td", value.toPrecision(4)))));
}

function update() {
  const problems = [], flags = [];
  const row = readRow(problems, flags);
  const extras = readExtras(problems);
  const empty = [...new Set(owners.filter((_, j) => Number.isNaN(row[j])))];
  if (empty.length && (!model.fill || row.every(Number.isNaN))) problems.push(`Fill in ${empty.join(", ")}.`);
  if (problems.length) {
    byId("results").replaceChildren(element("p", problems[0]));
    showTerms([]);
  } else {
    if (empty.length) flags.push(`Left empty, and taken at the training average: ${empty.join(", ")}.`);
    const byPredictor = model.coef.map((slopes, k) => terms(row, slopes, model.curves, k));
    const shift = extras.offset + Math.log(extras.exposure);
    const eta = byPredictor.map((list, k) => model.intercept[k] + shift + total(list));
    byId("results").replaceChildren(...results(eta, row, extras).map(showResult));
    showTerms(byPredictor);
  }
  byId("flags").replaceChildren(...flags.map((flag) => element("p", flag)));
}

byId("fields").addEventListener("input", update);
byId("fields").addEventListener("change", update);
update();
