from canfield_train.parallel import ChunkMap  # noqa  # MOVED
from canfield_train.parallel import available_memory  # noqa  # MOVED
from canfield_train.parallel import chunked  # noqa  # MOVED
from canfield_train.parallel import local_map  # noqa  # MOVED
