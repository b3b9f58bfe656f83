// Puts the page together. Every view of a kernel follows one selection.

/** The kinds that colour a kernel, from the one that most decides its cost. */
const FAMILIES = ['attention', 'convolution', 'contraction', 'reduction', 'map'];
/** Operators that say little about a kernel that also has others. */
const MINOR = new Set(['Cast', 'Concat', 'Constant', 'ConstantOfShape', 'Expand', 'Flatten', 'Identity', 'Reshape',
  'Shape', 'Slice', 'Squeeze', 'Transpose', 'Unsqueeze', 'input', 'output']);

/** Adds to each kernel its measurements, and what the views call it by. */
function prepare(report) {
  const { kernels, run } = report;
  run?.kernels.forEach(measured => Object.assign(kernels[measured.position], measured));
  report.costName = run ? 'time' : 'arithmetic';
  const cost = kernel => (run ? kernel.ms : kernel.operations) ?? 0;
  const [total, most] = [sum(kernels.map(cost)) || 1, greatest(kernels.map(cost)) || 1];
  kernels.forEach((kernel, position) => {
    const operators = kernel.nodes.map(node => node.operator), major = operators.filter(name => !MINOR.has(name));
    Object.assign(kernel, {
      position,
      family: FAMILIES.find(family => kernel.kind.includes(family)) ?? 'other',
      label: (major.length ? major : operators).join(' ') || kernel.kind,
      name: (kernel.nodes.find(node => !MINOR.has(node.operator)) ?? kernel.nodes[0])?.name ?? '',
      isIdle: run != null && kernel.ms == null,
      share: cost(kernel) / total,
      heat: cost(kernel) / most,
    });
  });
  return report;
}

const rate = (count, { ms }) => (!count || !ms ? '–' : (count / ms / 1e6).toFixed(1));
const limitText = kernel => (kernel.share_of_limit ? `${percent(kernel.share_of_limit)} ${kernel.limit}` : '–');
const swatch = family => html('i', { class: `swatch ${family}` });
const table = (headings, rows) => html('table', {},
  html('thead', {}, html('tr', {}, headings.map(heading => html('th', {}, heading)))),
  html('tbody', {}, rows.map(cells => html('tr', {}, cells.map(cell => html('td', {}, cell))))));
const link = (kernel, select) => html('button', { class: 'link', click: () => select(kernel.position) },
  swatch(kernel.family), `#${kernel.position} ${clipped(kernel.label, 30)}`);

function drawOverview(report, select) {
  const { kernels, run, workspace, sizes, failure } = report;
  add('subtitle', `Compiled for ${report.cpu} by olc ${report.version}`,
    run && `. Measured on ${counted(run.threads, 'thread')}, in ${counted(run.runs, 'run')}.`);
  const tile = (figure, caption) => html('div', { class: 'panel tile' }, html('b', {}, figure), caption);
  const open = sizes.map(([name, value]) => `${name} = ${value}`).join(', ');
  const families = [...FAMILIES, 'other']
    .map(family => [family, kernels.filter(kernel => kernel.family === family)])
    .filter(([, members]) => members.length);
  let x = 0;
  const strip = kernels.filter(kernel => kernel.share > 0).map(kernel => {
    const width = kernel.share * 1000;
    return svg('rect', {
      class: `bar ${kernel.family}`, click: () => select(kernel.position),
      x: (x += width) - width, width: width > 3 ? width - 0.8 : width, height: 1,
    }, svg('title', {}, `#${kernel.position} ${kernel.label}: ${percent(kernel.share)}`));
  });
  add('overview',
    !run && html('p', { class: 'notice' }, failure ? `There are no times: ${failure.replaceAll('\n', ' ')}.` : 'The model was not run.',
      ' Bars show arithmetic in place of time.'),
    open !== '' && html('p', { class: 'notice' }, `Figures are for ${open}. Choose other sizes with --dim or --input.`),
    html('div', { class: 'tiles' },
      run && [tile(duration(run.median_ms), 'median latency'), tile(run.share_of_limit ? percent(run.share_of_limit) : '–', 'of the CPU’s limits')],
      tile(kernels.length, `kernels for ${counted(sum(Object.values(report.operators)), 'node')}`),
      tile(size(report.weights_bytes), 'weights'),
      tile(size(workspace.shared), workspace.grows ? 'workspace, or more' : 'workspace'),
      tile(report.missed_fusions.length, 'missed fusions')),
    svg('svg', { class: 'strip', viewBox: '0 0 1000 1', preserveAspectRatio: 'none' }, strip),
    html('div', { class: 'toolbar' },
      html('span', { class: 'quiet grow' }, `Each kernel’s ${report.costName}, in the order that they run`),
      families.map(([family, members]) => html('span', { class: 'key' },
        swatch(family), `${family} ${percent(sum(members.map(kernel => kernel.share)))}`))));
}

/** Returns the function that shows a kernel as selected. */
function drawKernels({ kernels, run }, select) {
  const bar = kernel => [html('i', { class: `meter ${kernel.family}`, style: `width: ${kernel.heat * 48}px` }), percent(kernel.share)];
  /** @type {[heading: string, isNumber: boolean, cell: Function, sortKey: Function][]} */
  const possible = [
    ['#', true, kernel => kernel.position, kernel => kernel.position],
    ['Kind', false, kernel => [swatch(kernel.family), clipped(kernel.kind, 24)], kernel => kernel.kind],
    ['Operators', false, kernel => clipped(kernel.label, 28), kernel => kernel.label],
    run ? ['Time', true, kernel => duration(kernel.ms), kernel => -(kernel.ms ?? 0)]
      : ['Operations', true, kernel => amount(kernel.operations), kernel => -(kernel.operations ?? 0)],
    ['Share', true, bar, kernel => -kernel.share],
    run && ['GFLOP/s', true, kernel => rate(kernel.operations, kernel), kernel => -(kernel.operations / kernel.ms || 0)],
    run && ['Limit', true, limitText, kernel => kernel.share_of_limit ?? Infinity],
    ['Node', false, kernel => clipped(kernel.name, 60), kernel => kernel.name],
    ['Schedule', false, kernel => clipped(kernel.schedules.join(' | '), 100), kernel => kernel.schedules.join()],
  ];
  const columns = possible.filter(Boolean);
  const rows = kernels.map(kernel => html('tr', { click: () => select(kernel.position) },
    columns.map(([, isNumber, cell]) => html('td', { class: isNumber ? 'number' : '' }, cell(kernel)))));
  const body = html('tbody', {}, rows);

  function sort(heading, key) {
    const sign = heading.classList.contains('sorted') ? -1 : 1;
    headings.forEach(other => other.classList.toggle('sorted', other === heading && sign > 0));
    const order = kernels.toSorted((a, b) => sign * (Number(key(a) > key(b)) - Number(key(a) < key(b))));
    order.forEach(kernel => body.append(rows[kernel.position]));
  }
  const headings = columns.map(([name, isNumber, , key], position) => html('th', { class: isNumber ? 'number' : '' },
    html('button', { class: 'link', click: () => sort(headings[position], key) }, name)));
  const count = html('span', { class: 'quiet grow' });
  const texts = kernels.map(({ kind, nodes, schedules, symbol }) =>
    [kind, symbol, ...schedules, ...nodes.flatMap(Object.values)].join('\n').toLowerCase());
  function filter(word) {
    rows.forEach((row, position) => (row.hidden = !texts[position].includes(word.toLowerCase())));
    const shown = kernels.filter(kernel => !rows[kernel.position].hidden);
    count.textContent = `${counted(shown.length, 'kernel')}, ${percent(sum(shown.map(kernel => kernel.share)))} of the total`;
  }
  filter('');
  const placeholder = 'Filter by node, operator or schedule';
  add('kernels',
    html('div', { class: 'toolbar' }, count,
      html('input', { type: 'search', placeholder, 'aria-label': placeholder, input: event => filter(event.target.value) })),
    html('div', { class: 'panel scroll list' }, html('table', {}, html('thead', {}, html('tr', {}, headings)), body)));
  return position => {
    body.querySelector('.selected')?.classList.remove('selected');
    rows[position].classList.add('selected');
  };
}

function drawMissed({ kernels, missed_fusions: fusions, missed_groups: ungrouped }, select) {
  const missed = [...fusions, ...ungrouped];
  const reasons = new Map();
  missed.forEach(miss => reasons.get(miss.reason)?.push(miss) ?? reasons.set(miss.reason, [miss]));
  const groups = [...reasons.values()].sort((a, b) => b.length - a.length).map(misses => {
    const rows = misses.map(({ from, to, fusion, tensor }) =>
      [link(kernels[from], select), link(kernels[to], select), fusion, tensor]);
    return html('details', missed.length <= 24 ? { class: 'panel', open: '' } : { class: 'panel' },
      html('summary', {}, html('b', {}, misses.length), ` because ${misses[0].explanation}`),
      html('div', { class: 'scroll' }, table(['First step', 'Second step', 'Fusion', 'Through memory'], rows)));
  });
  add('missed', groups.length
    ? [quiet('Tensors that go through memory to or from an elementwise step, attention left in pieces, and large tensors that no group holds.'), groups]
    : quiet('None: no tensor goes through memory to or from an elementwise step that could have been fused.'));
}

function drawPorts({ inputs, outputs, state }) {
  const pairs = new Map(state.map(({ input, output }) => [input, `may share its buffer with ${output}`]));
  const rows = [...inputs.map(port => ['input', port.name, port.type, pairs.get(port.name)]),
    ...outputs.map(port => ['output', port.name, port.type, null])];
  add('ports', html('div', { class: 'panel scroll' }, table(['', 'Name', 'Type', ''], rows)));
}

function drawDetail({ kernels, stages, missed_fusions: missed }, position, select) {
  const kernel = kernels[position];
  const facts = kernel.ms == null ? [] : [
    ['Time', `${duration(kernel.ms)}, ${percent(kernel.share)} of all kernels`],
    ['Limit', kernel.share_of_limit ? `${percent(kernel.share_of_limit)} of what ${kernel.limit} allows` : '–'],
    ['Speed', `${rate(kernel.operations, kernel)} GFLOP/s, ${rate(kernel.bytes, kernel)} GB/s`],
    ['Tasks', kernel.calls > 1 ? `up to ${kernel.tasks} in each of ${kernel.calls} calls` : kernel.tasks],
  ];
  if (kernel.isIdle) facts.push(['Time', 'these inputs did not reach it']);
  facts.push(['Work', kernel.operations == null || kernel.bytes == null ? 'decided by data' : `${amount(kernel.operations)} operations, ${size(kernel.bytes)}`]);
  if (kernel.algorithm) facts.push(['Algorithm', kernel.algorithm]);
  const part = (title, items) => items.length > 0 && [html('h3', {}, title), html('ul', {}, items.map(item => html('li', {}, item)))];
  const aside = text => html('span', { class: 'quiet' }, ' ', text);
  const operands = written => kernel.operands.filter(operand => operand.written === written)
    .map(({ type, home }) => [html('code', {}, type), aside(home)]);
  const misses = missed.filter(({ from, to }) => from === position || to === position).map(({ from, to, explanation }) =>
    [link(kernels[from === position ? to : from], select), quiet(`because ${explanation}`)]);
  const stepper = (offset, label, sign) => kernels[position + offset]
    && html('button', { click: () => select(position + offset), 'aria-label': label }, sign);
  document.getElementById('detail').replaceChildren();
  add('detail',
    html('div', { class: 'toolbar' }, html('h2', { class: 'grow' }, swatch(kernel.family), `#${position} ${kernel.kind.replaceAll('+', ' + ')}`),
      stepper(-1, 'Previous kernel', '‹'), stepper(1, 'Next kernel', '›')),
    quiet(html('code', {}, kernel.symbol)),
    html('dl', {}, facts.map(([name, value]) => [html('dt', {}, name), html('dd', {}, value)])),
    part('Schedule', kernel.schedules.map(schedule => html('code', {}, schedule || 'one plain loop nest'))),
    part('Reads', operands(false)), part('Writes', operands(true)), part('Not fused with', misses),
    part(counted(kernel.nodes.length, stages ? 'node' : 'ONNX node'), kernel.nodes.map(({ name, operator }) => [html('b', {}, operator), aside(name)])));
}

function main() {
  const report = prepare(JSON.parse(document.getElementById('data').textContent));
  function select(position, reveal = true) {
    views.forEach(show => show(position, reveal));
    drawDetail(report, position, select);
  }
  drawOverview(report, select);
  const views = [drawGraph, drawKernels, drawWorkspace].map(draw => draw(report, select));
  if (report.stages) drawStages(report, select);
  drawMissed(report, select);
  drawPorts(report);
  if (report.kernels.length) select(Math.max(0, report.kernels.findIndex(kernel => kernel.heat === 1)), false);
}

main();
