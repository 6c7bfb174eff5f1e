/* Renders a schedule trace as a self-contained HTML page that shows one round at a time. */
#include <math.h>

#include "tools/common/tool.h"
#include "tools/mini-mpi/render/svg_grid.h"
#include "tools/mini-mpi/render/trace_output.h"

static const char style[] =
    "body{font:16px/1.4 Helvetica,Arial,sans-serif;color:#1a1a1a;background:#fff;margin:16px 24px}"
    "h1{font-size:24px;margin:0}p{margin:4px 0;color:#444}"
    "nav{display:flex;flex-wrap:wrap;gap:8px;align-items:center;margin:12px 0}"
    "button{font:inherit;padding:4px 14px}output{font-weight:bold}"
    "section svg{display:block;width:100%}"
    "ul{columns:16em;list-style:none;padding:0;margin:12px 0;font-size:14px}";

static const char controls[] =
    "<nav><button id=\"back\">← Back</button><button id=\"next\">Next →</button>"
    "<input id=\"slider\" type=\"range\" min=\"0\" aria-label=\"Round\">"
    "<output id=\"where\"></output><span>Keys: ← → Home End</span></nav>\n";

/* The URL fragment stores the round, so that links and reloads preserve it. */
static const char script[] =
    "const rounds = [...document.querySelectorAll('section')], last = rounds.length - 1;\n"
    "const [back, next, slider, where] =\n"
    "  ['back', 'next', 'slider', 'where'].map(id => document.getElementById(id));\n"
    "let shown = 0;\n"
    "function show(round) {\n"
    "  shown = Math.max(0, Math.min(last, round));\n"
    "  rounds.forEach((section, i) => section.hidden = i != shown);\n"
    "  slider.value = shown;\n"
    "  where.textContent = shown ? `Round ${shown} of ${last}` : 'Start';\n"
    "  back.disabled = shown == 0;\n"
    "  next.disabled = shown == last;\n"
    "  history.replaceState(null, '', '#' + shown);\n"
    "}\n"
    "slider.max = last;\n"
    "slider.oninput = () => show(+slider.value);\n"
    "back.onclick = () => show(shown - 1);\n"
    "next.onclick = () => show(shown + 1);\n"
    "onkeydown = event => {\n"
    "  const to = {ArrowLeft: shown - 1, PageUp: shown - 1, ArrowRight: shown + 1,\n"
    "              PageDown: shown + 1, Home: 0, End: last}[event.key];\n"
    "  if (to === undefined || event.altKey || event.ctrlKey || event.metaKey) return;\n"
    "  event.preventDefault();\n"
    "  show(to);\n"
    "};\n"
    "(onhashchange = () => show(parseInt(location.hash.slice(1)) || 0))();\n";

static void write_element(FILE *out, const char *tag, const char *text)
{
    fprintf(out, "<%s>", tag);
    write_escaped_text(out, text);
    fprintf(out, "</%s>\n", tag);
}

static void write_round(FILE *out, const struct grid_layout *layout, int round)
{
    const struct round_state *round_state = &layout->trace->rounds[round];
    int after_x = LABELS_WIDTH + layout->grid_width + layout->arrows_width;
    int width = after_x + layout->grid_width + 24, height = layout->height + 4;
    fprintf(out,
            "<section%s><svg role=\"img\" aria-label=\"Round %d\" viewBox=\"0 0 %d %d\" "
            "style=\"max-width:%.0fpx\">\n",
            round ? " hidden" : "", round, width, height,
            width * fmax(1.1, fmin(2, 480.0 / height)));
    draw_rank_labels(out, layout, 0);
    if (round) {
        draw_grid_before(out, layout, LABELS_WIDTH, round, "before");
        draw_arrows(out, layout, LABELS_WIDTH + layout->grid_width, round);
    }
    draw_grid_after(out, layout, round ? after_x : LABELS_WIDTH, round, round ? "after" : "start");
    fputs("</svg><ul>\n", out);
    for (int i = 0; i < round_state->message_count; i++) {
        fputs("<li>", out);
        write_message(out, layout->trace, &round_state->messages[i]);
        fputs("</li>\n", out);
    }
    fputs("</ul></section>\n", out);
}

void write_trace_html(FILE *out, const struct schedule_trace *trace)
{
    struct grid_layout layout = compute_grid_layout(trace);
    const char *title = format_case_title(&trace->simulation),
               *idea = trace->simulation.algorithm->idea;
    fputs("<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">"
          "<meta name=\"viewport\" content=\"width=device-width\">\n",
          out);
    write_element(out, "title", title);
    fprintf(out, "<style>%s</style></head><body>\n", style);
    write_element(out, "h1", title);
    write_element(out, "p",
                  format_text("%s%s%s. Time: %s", idea ? idea : "", idea ? ": " : "",
                              format_trace_totals(trace), format_cost(trace->simulation.cost)));
    write_element(out, "p",
                  format_text("%s%s", format_grid_legend(&layout),
                              trace->simulation.block_count ? " Outlined: sent or received." : ""));
    fputs(controls, out);
    fputs("<svg width=\"0\" height=\"0\" style=\"position:absolute\">", out);
    draw_definitions(out, &layout);
    fputs("</svg>\n", out);
    for (int round = 0; round <= trace->round_count; round++)
        write_round(out, &layout, round);
    fprintf(out, "<script>\n%s</script></body></html>\n", script);
}
