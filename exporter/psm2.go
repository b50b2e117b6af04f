package exporter

import "github.com/prometheus/client_golang/prometheus"

// psm2Descs has a counter for each matched-queue statistic, by the library's name for it.
var psm2Descs = func() map[string]*prometheus.Desc {
	descs := map[string]*prometheus.Desc{}
	for name, help := range map[string]string{
		"rx_user_num":     "Messages that found a receive posted.",
		"rx_user_bytes":   "Bytes of the messages that found a receive posted.",
		"rx_sys_num":      "Messages that came before a receive was posted.",
		"rx_sys_bytes":    "Bytes of the messages that came before a receive was posted.",
		"rx_sysbuf_num":   "Buffers that the library took to hold early messages.",
		"rx_sysbuf_bytes": "Bytes of the buffers that the library took to hold early messages.",
		"rx_shm_num":      "Messages received through shared memory.",
		"tx_num":          "Messages sent.",
		"tx_eager_num":    "Messages sent without asking the receiver first.",
		"tx_eager_bytes":  "Bytes sent without asking the receiver first.",
		"tx_rndv_num":     "Messages sent by rendezvous.",
		"tx_rndv_bytes":   "Bytes sent by rendezvous.",
		"tx_shm_num":      "Messages sent through shared memory.",
	} {
		descs[name] = prometheus.NewDesc("rdmaprobe_psm2_"+name+"_total", help, railLabels, nil)
	}
	return descs
}()
