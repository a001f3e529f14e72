import "uplot/dist/uPlot.min.css";
import { Box, Group, Text, UnstyledButton, useComputedColorScheme } from "@mantine/core";
import { useElementSize } from "@mantine/hooks";
import { useEffect, useMemo, useRef, useState } from "react";
import uPlot from "uplot";
import { plural } from "@/shared/format/numbers";
import { formatDuration, formatTime } from "@/shared/format/time";
import { formatRate, type Unit } from "@/shared/live/units";
import { meaningColor } from "@/shared/theme/colors";
import { type Moving, plotOptions } from "./plot";
import { type Point, type Series, secondsOf, valueAt } from "./series";

interface Props extends Pick<Moving, "span" | "onZoom">, Partial<Pick<Moving, "markers">> {
  points: Point[];
  stepSeconds: number;
  series: Series[];
  unit: Unit;
  height?: number;
}

export function TrafficChart({
  points,
  stepSeconds,
  series,
  unit,
  span,
  markers = [],
  onZoom,
  height = 260,
}: Props) {
  const scheme = useComputedColorScheme("light", { getInitialValueInEffect: false });
  const box = useRef<HTMLDivElement>(null);
  const { ref: measured, width } = useElementSize<HTMLDivElement>();
  const [plot, setPlot] = useState<uPlot>();
  const [cursor, onCursor] = useState<number>();
  const [hidden, setHidden] = useState<string[]>([]);
  const moving = useRef<Moving>({ span, markers, onZoom, onCursor });
  moving.current = { span, markers, onZoom, onCursor };

  useEffect(() => {
    const options = { ...plotOptions(series, unit, scheme, moving), width, height };
    const made = new uPlot(options, [[], ...series.map(() => [])], box.current ?? undefined);
    setPlot(made);
    return () => made.destroy();
  }, [series, unit, scheme, width, height]);

  const data = useMemo((): uPlot.AlignedData => {
    const columns = series.map((line) => {
      const values = points.map((point) => valueAt(point, line, unit));
      // Lines that never leave zero would only cover each other, and the one for what passes.
      const drawn = !hidden.includes(line.name) && (line.name === "passed" || values.some(Boolean));
      return drawn ? values : values.map(() => null);
    });
    return [points.map((point) => secondsOf(point.time)), ...columns];
  }, [points, series, unit, hidden]);

  useEffect(() => {
    if (plot?.series.length !== data.length) return;
    plot.batch(() => {
      plot.setData(data);
      plot.setScale("x", { min: span[0], max: span[1] });
    });
  }, [plot, data, span]);

  const shown = points.at(cursor ?? -1);
  const toggle = (name: string) =>
    setHidden(hidden.includes(name) ? hidden.filter((other) => other !== name) : [...hidden, name]);
  const empty = points.every((point) => point.received_pps === null);
  return (
    <>
      <Box ref={measured} pos="relative" h={height}>
        <Box
          ref={box}
          pos="absolute"
          inset={0}
          role="img"
          aria-label="Traffic over time. Its latest values follow."
        />
        {empty && (
          <Text c="dimmed" ta="center" pos="absolute" top="40%" w="100%" style={{ pointerEvents: "none" }}>
            No host reported in this range.
          </Text>
        )}
      </Box>
      <Group gap="0 0.75rem" mt={4} fz="xs">
        {series.map((line) => {
          const off = hidden.includes(line.name);
          return (
            <UnstyledButton
              key={line.name}
              fz="xs"
              h={26}
              aria-pressed={!off}
              td={off ? "line-through" : undefined}
              onClick={() => toggle(line.name)}
            >
              <svg width="22" height="8" aria-hidden="true">
                <path
                  d="M0 4H22"
                  stroke={meaningColor(line.color, scheme)}
                  strokeWidth="2"
                  strokeDasharray={line.dash?.join(" ")}
                />
              </svg>{" "}
              {line.label}{" "}
              <Box component="b" className="figure" display="inline-block" miw="5.6em" fw={620}>
                {formatRate(shown && valueAt(shown, line, unit), unit)}
              </Box>
            </UnstyledButton>
          );
        })}
        <Text size="xs" c="dimmed" ml="auto" className="figure">
          {shown && shown.hosts_stale > 0 && `${plural(shown.hosts_stale, "host")} silent · `}
          {stepSeconds > 1 && `Peak of each ${formatDuration(stepSeconds)} · `}
          {formatTime(shown?.time ?? span[1] * 1000)}
        </Text>
      </Group>
    </>
  );
}
