import type uPlot from "uplot";
import { formatRate, type Unit } from "@/shared/live/units";
import { meaningColor } from "@/shared/theme/colors";
import type { Series } from "./series";

interface Marker {
  seconds: number;
  label: string;
}

/** What changes from second to second. The plot reads it when it draws, and so is not made anew. */
export interface Moving {
  span: [number, number];
  markers: Marker[];
  onZoom: (span: [number, number]) => void;
  onCursor: (index: number | undefined) => void;
}

const FONT = "11px 'Inter Variable', system-ui, sans-serif";
const NARROWEST_ZOOM_SECONDS = 10;
const clock = { hour: "2-digit", minute: "2-digit" } as const;
const formats = {
  seconds: new Intl.DateTimeFormat("en-GB", { ...clock, second: "2-digit" }),
  minutes: new Intl.DateTimeFormat("en-GB", clock),
  days: new Intl.DateTimeFormat("en-GB", { day: "numeric", month: "short" }),
};

function timeTick(seconds: number, step: number) {
  const time = new Date(seconds * 1000);
  if (step < 60) return formats.seconds.format(time);
  const midnight = !time.getHours() && !time.getMinutes();
  return (step >= 86400 || midnight ? formats.days : formats.minutes).format(time);
}

function drawMarkers(plot: uPlot, markers: Marker[], color: string) {
  const { ctx, bbox } = plot;
  const ratio = devicePixelRatio;
  let taken = 0;
  ctx.save();
  Object.assign(ctx, {
    strokeStyle: color,
    fillStyle: color,
    lineWidth: ratio,
    textAlign: "left",
    textBaseline: "bottom",
  });
  ctx.font = FONT.replace("11", String(11 * ratio));
  ctx.setLineDash([]);
  for (const { seconds, label } of markers) {
    const x = Math.round(plot.valToPos(seconds, "x", true));
    if (x < bbox.left || x > bbox.left + bbox.width) continue;
    ctx.strokeRect(x, bbox.top, 0, bbox.height);
    const width = ctx.measureText(label).width;
    const left = Math.min(x, bbox.left + bbox.width - width);
    if (left < taken) continue;
    ctx.fillText(label, left, bbox.top - 2 * ratio);
    taken = left + width + 6 * ratio;
  }
  ctx.restore();
}

function zoom(plot: uPlot, onZoom: Moving["onZoom"]) {
  const { left, width } = plot.select;
  if (width < 5) return;
  const [from, to] = [plot.posToVal(left, "x"), plot.posToVal(left + width, "x")];
  plot.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
  onZoom([Math.min(from, to - NARROWEST_ZOOM_SECONDS), to]);
}

export function plotOptions(
  series: Series[],
  unit: Unit,
  scheme: "light" | "dark",
  moving: { current: Moving },
) {
  const axis = { font: FONT, stroke: meaningColor("received", scheme), ticks: { show: false } };
  const grid = { stroke: "#8591a426", width: 1 };
  return {
    legend: { show: false },
    padding: [18, 24, 0, 0],
    cursor: { y: false, drag: { x: true, y: false, setScale: false } },
    scales: {
      x: { range: () => moving.current.span },
      y: { range: (_plot, _least, most) => [0, Math.max(most * 1.08 || 0, unit === "pps" ? 10 : 1000)] },
    },
    axes: [
      {
        ...axis,
        grid,
        size: 28,
        space: 80,
        values: (_plot, ticks, _axis, _space, step) => ticks.map((tick) => timeTick(tick, step)),
      },
      {
        ...axis,
        grid,
        size: unit === "pps" ? 66 : 76,
        space: 44,
        values: (_plot, ticks) =>
          ticks.map((tick) => formatRate(tick, unit).replace(/\.0+ |(?<=\.\d)0 /, " ")),
      },
    ],
    series: [
      {},
      ...series.map(({ color, dash, filled }) => ({
        stroke: meaningColor(color, scheme),
        fill: filled ? `${meaningColor(color, scheme)}1f` : undefined,
        dash: dash?.map((length) => length * devicePixelRatio),
        width: 1.6,
        // A line needs two points, so one that stands between gaps is drawn as a dot.
        points: {
          show: false,
          size: 4,
          filter: ({ data }: uPlot, index: number) => {
            const values = Array.from(data[index] ?? []);
            return values.flatMap((value, at) =>
              value != null && values[at - 1] == null && values[at + 1] == null ? at : [],
            );
          },
        },
      })),
    ],
    hooks: {
      setSelect: [(plot) => zoom(plot, moving.current.onZoom)],
      setCursor: [(plot) => moving.current.onCursor(plot.cursor.idx ?? undefined)],
      draw: [(plot) => drawMarkers(plot, moving.current.markers, meaningColor("brand", scheme))],
    },
  } satisfies Omit<uPlot.Options, "width" | "height">;
}
