package githubtest

import (
	"cmp"
	"crypto/rand"
	"crypto/rsa"
	"encoding/base64"
	"math/big"
	"strconv"
	"sync"
)

// runnerPath is the root of all that runners call.
const runnerPath = servicesPath + "runner/"

const runnerKeyBytes = 256

// runnerKey signs the requests for tokens. A key takes long to make, so all runners
// share one, and each proves who it is by its secret client ID.
var runnerKey = sync.OnceValue(func() *rsa.PrivateKey {
	key, err := rsa.GenerateKey(rand.Reader, runnerKeyBytes*8)
	if err != nil {
		panic(err) // Only a size that is too small is refused.
	}
	return key
})

// runnerKeyFile is the key as .NET's RSAParameters, in which each number has a fixed length.
var runnerKeyFile = sync.OnceValue(func() keyFile {
	key := runnerKey()
	half := func(n *big.Int) []byte { return n.FillBytes(make([]byte, runnerKeyBytes/2)) }
	return keyFile{
		Modulus: key.N.Bytes(), Exponent: big.NewInt(int64(key.E)).Bytes(), D: key.D.FillBytes(make([]byte, runnerKeyBytes)),
		P: half(key.Primes[0]), Q: half(key.Primes[1]),
		DP: half(key.Precomputed.Dp), DQ: half(key.Precomputed.Dq), InverseQ: half(key.Precomputed.Qinv),
	}
})

type keyFile struct {
	Modulus  []byte `json:"modulus"`
	Exponent []byte `json:"exponent"`
	D        []byte `json:"d"`
	P        []byte `json:"p"`
	Q        []byte `json:"q"`
	DP       []byte `json:"dp"`
	DQ       []byte `json:"dq"`
	InverseQ []byte `json:"inverseQ"`
	// StandInKey spares a stand-in the signing. GitHub's runner ignores it.
	StandInKey string
}

// jitConfig is base64 of a JSON object of base64 files, which the runner writes beside run.sh.
func (s *Server) jitConfig(c *call, r *runner, workFolder string) string {
	r.origin = cmp.Or(s.cfg.RunnerURL, serviceOrigin(c))
	id, key := strconv.FormatInt(r.id, 10), runnerKeyFile()
	key.StandInKey = r.key
	return base64.StdEncoding.EncodeToString(encode(map[string][]byte{
		".runner": encode(map[string]string{
			"AgentId": id, "AgentName": r.name, "PoolId": strconv.FormatInt(r.group, 10), "PoolName": s.groupName(r.group),
			"ServerUrl": r.origin + runnerPath, "GitHubUrl": r.origin + "/" + r.scope.name,
			"UseV2Flow": "True", "ServerUrlV2": r.origin + brokerPath + id + "/",
			"WorkFolder": cmp.Or(workFolder, "_work"), "Ephemeral": "True", "DisableUpdate": "True",
		}),
		".credentials": encode(object{
			"Scheme": "OAuth", "Data": object{"clientId": r.key, "authorizationUrl": r.origin + brokerPath + id + "/token"},
		}),
		".credentials_rsaparams": encode(key),
	}))
}
