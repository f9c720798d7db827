"""The stock rdmavt, under hfi1's name and limits, grants no inline data."""

import unittest

import devices
import support

GUEST_LONG_KERNELS = ["6.1"]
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

    def test_the_function_that_grants_no_inline_data_is_named(self):
        answer, = support.select(support.json_lines(
            support.verbtrace("explain", "--json", "hfi1-inline-grant").stdout), "finding")
        self.assertEqual(answer["shortfalls"], [{"field": "cap.max_inline_data", "asked": 5, "granted": 0}])
        self.assertEqual((answer["origin"]["function"], answer["check"]["text"]),
                         ("rvt_create_qp", "init_attr->cap.max_inline_data is set to 0"))
        self.assertRegex(answer["cause"], "^rvt_create_qp in rdmavt lowered .* a fixed value")

    def test_sends_are_not_stored_unless_they_fail(self):
        send = "post_send qp=qp1 opcode=SEND sg_list.addr=mem1 sg_list.length=64 sg_list.lkey=mr1.lkey"
        path = support.temp_dir() / "sends.scn"
        path.write_text(f"{devices.OBJECTS}{send} => EINVAL\n{devices.CONNECTION}{send}\n{send}\n"
                        .format(queues=devices.QUEUES, address=devices.BY_LID))
        recording = support.record(support.RDMATEST, path, flags=["--origin=off"])
        self.assertEqual([call["errno"] for call in support.select(recording.events, verb="post_send")], ["EINVAL"])
