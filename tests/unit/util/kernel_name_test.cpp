#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "launcher/util/text.h"

namespace warpline {
namespace {

TEST(ShortKernelName, KeepsWhatTellsLibraryKernelsApart) {
  const std::pair<const char*, const char*> cases[] = {
      {"_Z4gemmI6__halfLi128EEvv", "gemm<__half, 128>"},
      {"_ZN2at6native12_GLOBAL__N_125multi_tensor_apply_kernelINS1_18TensorListMetadataILi2EEENS1_"
       "24BinaryOpListAlphaFunctorIfLi2ELi2ELi0EEEJSt4plusIfEfEEEvT_T0_DpT1_",
       "multi_tensor_apply_kernel<BinaryOpListAlphaFunctor<float>, plus<float>>"},
      {"_ZN2at6native18elementwise_kernelILi128ELi2EZNS0_22gpu_kernel_impl_nocastIZZNS0_23direct_"
       "copy_kernel_cudaERNS_18TensorIteratorBaseEENKUlvE_clEvEUlfE_EEvS4_RKT_EUliE_EEviT1_",
       "elementwise_kernel<direct_copy_kernel_cuda>"},
      {"_ZN2at6native29vectorized_elementwise_kernelILi4ENS0_13BinaryFunctorIfffNS0_15binary_"
       "internal10MulFunctorIfEEEESt5arrayIPcLm3EEEEviT0_T1_",
       "vectorized_elementwise_kernel<MulFunctor<float>>"},
      {"_ZN2at6native29vectorized_elementwise_kernelILi4ENS0_15CUDAFunctor_"
       "addIN3c108BFloat16EEESt5arrayIPcLm3EEEEviT0_T1_",
       "vectorized_elementwise_kernel<CUDAFunctor_add<BFloat16>>"},
      {"_ZN7cutlass7Kernel2I43cutlass_80_simt_sgemm_256x128_8x4_nn_align1EEvNT_6ParamsE",
       "cutlass_80_simt_sgemm_256x128_8x4_nn_align1"},
      {"_ZN8internal5gemvx6kernelIiifLb0ELi7E18cublasGemvParamsExIfEEENSt9enable_ifIXntT2_"
       "EvE4typeET4_",
       "gemvx::kernel<float>"},
  };
  for (const auto& [mangled, expected] : cases) EXPECT_EQ(ShortKernelName(mangled), expected);
}

TEST(ShortKernelName, DropsAbiTags) {
  EXPECT_EQ(
      ShortKernelName("_ZN8__main__5saxpyB2v1B12cw51cXTLSUwvE5ArrayIfLi1E1C7mutable7alignedE"),
      "saxpy");
  EXPECT_EQ(ShortKernelName("_Z4fillB2v2I4ItemB5cxx11Evv"), "fill<Item>");
}

TEST(ShortKernelName, LeavesPlainAndBrokenNames) {
  EXPECT_EQ(ShortKernelName("_Z5saxpyifPfS_"), "saxpy");
  for (const char* name : {"triton_poi_fused_add_0", "nvjet_tst_128x128_64x6_2x1_v_bz_TNT",
                           "operator()", "_Z99x", "_Z", ""}) {
    EXPECT_EQ(ShortKernelName(name), name);
  }
}

TEST(ShortKernelName, FindsTheKernelInANameTooLongToDemangle) {
  std::string name =
      "_ZN7cutlass13device_kernelIN5flash20enable_sm90_or_laterINS1_16FlashAttnFwdSm90I";
  for (int i = 0; i < 500; ++i) name += "Li64E";
  EXPECT_THAT(ShortKernelName(name + "EEEEEEvv"), testing::HasSubstr("FlashAttnFwdSm90"));
  EXPECT_LT(ShortKernelName(name + "EEEEEEvv").size(), 40U);
}

}  // namespace
}  // namespace warpline
