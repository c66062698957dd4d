"""Finding, loading and batching for any Hugging Face model: the generator, and the models that score."""

import os

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
# Or transformers asks a service on the hub to convert any .bin weights that it loads.
os.environ["DISABLE_SAFETENSORS_CONVERSION"] = "1"
os.environ.setdefault("HF_HUB_VERBOSITY", "error")
os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
# oneDNN and PyTorch each keep the code for 1,024 shapes of matrix product, at 1.2 MB a shape. Batches vary in shape.
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "64")
os.environ.setdefault("LRU_CACHE_CAPACITY", "64")
# Large tensors get huge pages on Linux. Each step's logits are new memory, which is slow to get in small ones.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
