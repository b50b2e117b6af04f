package doctor_test

import (
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/doctor"
	"github.com/rdmaprobed/rdmaprobed/internal/view"
)

func TestMain(m *testing.M) {
	doctor.WriteReport = view.WriteDoctor
	m.Run()
}
