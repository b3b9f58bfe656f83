// Draws a pipeline's inputs and stages, each with its picture and its schedule.

/** How many times the middle of a picture is enlarged. */
const ENLARGEMENT = 3;

function drawViews({ name, width, height, whole, detail, stretched }) {
  const figure = (picture, scale, caption) => html('figure', {},
    html('img', { src: picture.address, width: picture.width * scale, class: scale > 1 ? 'enlarged' : '', alt: `${printable(name)}: ${caption}` }),
    html('figcaption', {}, caption));
  const [least, most] = stretched?.map(value => Number(value.toPrecision(3))) ?? [];
  const caption = `${width} by ${height}${stretched ? `, with black at ${least} and white at ${most}` : ''}`;
  const isAllShown = detail.width === width && detail.height === height;
  return html('div', { class: 'views' },
    figure(whole, isAllShown ? ENLARGEMENT : 1, caption), !isAllShown && figure(detail, ENLARGEMENT, 'The middle, enlarged'));
}

/** The keys of a schedule, as the lines of a file, or else `absent`. */
function drawKeys(keys, absent) {
  const lines = Object.entries(keys ?? {}).map(([key, value]) => html('div', {}, html('code', {}, `${key} = ${value}`)));
  return lines.length ? lines : absent;
}

function drawStages({ stages, kernels, previews = [], preview_failure: failure, is_test_card: isTestCard }, select) {
  const shown = new Map(previews.map(preview => [preview.name, preview]));
  const card = (name, role, own, facts) => html('div', { class: 'panel stage' },
    own.filter(preview => preview.whole).map(drawViews),
    html('div', { class: 'facts' },
      html('p', {}, html('b', {}, name), html('span', { class: 'quiet' }, ' ', role)),
      html('dl', {}, [...facts, ...own.filter(preview => preview.values).map(preview =>
        [preview.name === name ? 'Values' : preview.name, html('code', {}, preview.values)])]
        .map(([term, value]) => [html('dt', {}, term), html('dd', {}, value)]))));
  // A model with several outputs gives each under its stage's name and its own.
  const previewsOf = ({ name }) => (shown.has(name) ? [shown.get(name)] : previews.filter(preview => preview.name.startsWith(`${name}.`)));
  const ofStages = new Set(stages.flatMap(previewsOf));
  const inputs = previews.filter(preview => !ofStages.has(preview))
    .map(preview => card(preview.name, preview.whole ? 'input' : 'parameter', [preview], [['Type', preview.type]]));
  const cards = stages.map(stage => {
    const { name, operation, reads, result, asked, chosen } = stage;
    const links = stage.kernels.map(position => link(kernels[position], select));
    return card(name, operation, previewsOf(stage), [
      ['Reads', reads.join(', ')],
      ['Result', result],
      ['Kernels', links.length ? links : 'none: it is only a view or a constant, or no output needs it'],
      ['Asked for', drawKeys(asked, 'no schedule')],
      ['Schedule', drawKeys(chosen, 'none of its own')],
    ]);
  });
  const lacking = stages.filter(stage => !previewsOf(stage).length).length;
  for (const id of ['stages', 'stages-link']) document.getElementById(id).hidden = false;
  add('stages',
    failure && html('p', { class: 'notice' }, `There are no pictures: ${failure.replaceAll('\n', ' ')}.`),
    previews.length > 0 && [
      quiet(isTestCard ? 'The pictures are made from a test card, with any parameters random. Give your own with --input.'
        : 'The pictures are made from the inputs that were given.'),
      lacking > 0 && html('p', { class: 'notice' }, `There is no picture of ${counted(lacking, 'later stage')}. Choose a part of the pipeline with --output.`)],
    inputs, cards);
}
