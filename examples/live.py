"""Forecast a step at a time, as during an operation: live.py [RUN STATES_TABLE]"""

import sys

import surggraph as sg

if sys.argv[1:]:
    predictor = sg.load_predictor(sys.argv[1])
    operation = sg.read(predictor.graph, sys.argv[2])[0]
else:
    *train_set, operation = sg.simulate("cholecystectomy", boxes=False)
    predictor = sg.train("cholecystectomy", train_set)

stream = predictor.stream()
for number, row in operation.to_frame().iterrows():
    forecast = stream.step(row["time_s"], scores=row[list(operation.given)].dropna().to_dict())
    if forecast is None:  # The input came before the run's next step was due.
        continue
    if number % 30 == 0:
        events = forecast.events
        likeliest = events.names[events.probability[0, -1].argmax()]
        print(f"{operation.name} at {row['time_s']:.0f} s: in {events.horizons_s[-1]:g} s, expect {likeliest}")
        if forecast.next and forecast.remaining:
            next_phase = forecast.next.names[forecast.next.values[0].argmax()]
            print(f"  next: {next_phase}; {forecast.remaining.of('remaining_s')[0] / 60:.1f} minutes remain")
    for warning in forecast.warnings or ():
        print(f"WARNING at {warning.time_s:.0f} s: {warning.message}")
