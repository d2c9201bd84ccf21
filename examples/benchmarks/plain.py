"""Plain implementations, as one would write them for a paper. `speed.py` times them beside surggraph."""

import cv2
import torch
from torch import nn
from torch_geometric.nn import HypergraphConv

WINDOW = 16


class WindowModel(nn.Module):
    """The default model's width, depth and layers, on one window of states for each forecast."""

    def __init__(self, graph, horizons=4, width=32):
        super().__init__()
        self.edges, tokens = graph.to_pyg().hyperedge_index, len(graph.names)
        self.embed, self.identity = nn.Linear(1, width), nn.Parameter(torch.randn(tokens, width) / 10)
        self.position = nn.Parameter(torch.zeros(WINDOW, width))
        self.mixing = nn.ModuleList(HypergraphConv(width, width) for _ in range(2))
        self.feed = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.SiLU(), nn.Linear(2 * width, width)
        )
        self.temporal = nn.TransformerEncoderLayer(width, 1, 2 * width, 0.0, batch_first=True, norm_first=True)
        self.head, self.mask = nn.Linear(width, horizons), nn.Transformer.generate_square_subsequent_mask(WINDOW)
        self.batched_edges = {}

    def mix(self, layer, x):
        copies = x.shape[0] * x.shape[1]
        if copies not in self.batched_edges:
            sizes = torch.tensor([x.shape[2], int(self.edges[1].max()) + 1])[:, None, None]
            self.batched_edges[copies] = (self.edges[:, None] + sizes * torch.arange(copies)[:, None]).flatten(1)
        return x + self.mixing[layer](nn.functional.silu(x).flatten(0, 2), self.batched_edges[copies]).view_as(x)

    def forward(self, windows):
        """Map [batch, window, tokens] to [batch, tokens, horizons]."""
        x = self.mix(0, self.embed(windows[..., None]) + self.identity)
        x = self.mix(1, x + self.feed(x)).transpose(1, 2).flatten(0, 1)
        x = self.temporal(x + self.position, self.mask, is_causal=True)
        return self.head(x[:, -1]).unflatten(0, (len(windows), -1))


def train(model, states, steps, batch=8, autocast=False):
    """Train on this many forecast steps of states [time, tokens]."""
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    for ends in torch.randint(WINDOW, len(states) - 12, (steps // batch, batch, 1)):
        with torch.autocast("cpu", enabled=autocast):
            logits = model(states[ends + torch.arange(1 - WINDOW, 1)]).float()
        loss = nn.functional.binary_cross_entropy_with_logits(logits, states[ends + torch.tensor([0, 4, 8, 12])].mT)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()


@torch.inference_mode()
def extract_features(vit, path, rate_hz=1):
    """OpenCV reads every frame, and timm takes one frame at a time, on the device of `vit`."""
    capture, features, frame_index = cv2.VideoCapture(str(path)), [], 0
    stride, device = round(capture.get(cv2.CAP_PROP_FPS) / rate_hz), next(vit.parameters()).device
    mean, std = (torch.tensor(vit.pretrained_cfg[name], device=device) for name in ("mean", "std"))
    while (frame := capture.read()[1]) is not None:
        if frame_index % stride == 0:
            rgb = cv2.cvtColor(cv2.resize(frame, (224, 224), interpolation=cv2.INTER_AREA), cv2.COLOR_BGR2RGB)
            pixels = (torch.from_numpy(rgb).to(device) / 255 - mean) / std
            features.append(vit(pixels.permute(2, 0, 1)[None])[0])
        frame_index += 1
    return torch.stack(features).cpu()


@torch.inference_mode()
def forecast_motion(yolo, path, size):
    """Ultralytics' own loop, then the trajectory paper's model on the last 64 frames."""
    width = 5 * len(yolo.names)
    layer = nn.TransformerEncoderLayer(width, 5, 4 * width, batch_first=True)
    hidden = [nn.Linear(64 * width, 512), nn.ReLU(), nn.Linear(512, 256), nn.ReLU(), nn.Linear(256, 128), nn.ReLU()]
    encoder = nn.TransformerEncoder(layer, 6, enable_nested_tensor=False)
    model = nn.Sequential(encoder, nn.Flatten(), *hidden, nn.Linear(128, 16), nn.Linear(16, 32)).eval()
    window, paths = torch.zeros(64, len(yolo.names), 5), []
    for result in yolo.predict(path, stream=True, imgsz=size, device="cpu", verbose=False):
        window = torch.cat([window[1:], torch.zeros_like(window[:1])])
        window[-1, result.boxes.cls.long()] = nn.functional.pad(result.boxes.xywhn, (1, 0), value=1)
        paths.append(model(window.flatten(1)[None]))
    return paths
