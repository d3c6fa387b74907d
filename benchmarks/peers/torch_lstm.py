"""The paper's recipe in PyTorch: sliding windows of 20 rows, for 10 epochs. Writes its test F1 to a file."""

import sys
from pathlib import Path

import pandas as pd
import torch

WINDOW, EPOCHS, BATCH = 20, 10, 128


def main(earlier: str, later: str, hidden: str, result: str) -> None:
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    logs = [pd.read_csv(path).drop(columns="time").ffill() for path in (earlier, later)]
    events = [torch.tensor(log.pop("event").to_numpy())[WINDOW - 1 :] for log in logs]
    scaled = [torch.tensor(((log - logs[0].mean()) / logs[0].std()).to_numpy("float32")) for log in logs]
    windows = [readings.unfold(0, WINDOW, 1).transpose(1, 2) for readings in scaled]
    lstm, top = (
        torch.nn.LSTM(logs[0].shape[1], int(hidden), batch_first=True),
        torch.nn.Linear(int(hidden), 2),
    )
    optimiser = torch.optim.Adam([*lstm.parameters(), *top.parameters()])
    for _ in range(EPOCHS):
        for rows in torch.randperm(len(events[0])).split(BATCH):
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(
                top(lstm(windows[0][rows])[0][:, -1]), events[0][rows]
            ).backward()
            optimiser.step()
    with torch.no_grad():
        alarm = torch.cat([top(lstm(part)[0][:, -1]).argmax(1) for part in windows[1].split(1024)])
    Path(result).write_text(str(float(2 * (alarm * events[1]).sum() / (alarm.sum() + events[1].sum()))))


if __name__ == "__main__":
    main(*sys.argv[1:])
