"""The stock rdmavt, under hfi1's name and limits, grants no inline data."""

import unittest

import devices
import support

GUEST_OPTIONS = ["--device", "hfi1"]


class Hfi1(unittest.TestCase):
    def test_the_driver_is_known_by_its_id(self):
        self.assertEqual(devices.reported_driver(), ("hfi1", 15))

    def test_the_device_is_the_stock_driver(self):
        self.assertEqual(devices.identity(), ("hfi1_0", "hfi1", "InfiniBand"))
        self.assertTrue(devices.is_stock("rdmavt"))

    def test_control_path_after_a_reload(self):
        devices.reload("rdmavt", "hfi1_model")
        devices.run_control_path(devices.BY_LID)

    def test_inline_data_is_asked_for_and_not_granted(self):
        recording = support.record(support.RDMATEST, "hfi1-inline-grant", flags=["--origin=off"])
        sizes = [(call["args"]["cap"]["max_inline_data"], call["reply"]["cap"]["max_inline_data"])
                 for call in support.select(recording.events, verb="create_qp", injected=False)]
        self.assertEqual(sizes, [(5, 0), (13, 0), (13, 0)])
