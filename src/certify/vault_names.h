// One model goes by several names: on the hub, as a folder and as GGUF files.
#pragma once

#include <string>
#include <string_view>

namespace assay {

// What those names share: the name in lower case, without the owner, the revision and the endings that tell a file's
// format. "org/Model@v1", "other/Model-GGUF:Q8_0" and "Model.Q4_K_M" all give "model". Any other word stays.
std::string plain_model_name(std::string_view name);

}  // namespace assay
