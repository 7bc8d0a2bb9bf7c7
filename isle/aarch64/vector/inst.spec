;; What the Advanced SIMD instructions compute.

;; Above a shorter value lies garbage.
(def (whole r) (extend None 128 r))
(def (is_full ty) (= (width ty) 128))
(def (span ty) (if (is_full ty) 128 64))
;; The bytes of an arrangement, and the half that a widening instruction reads.
(def (arranged ty r) (extend None (span ty) r))
(def (narrow_half ty r) (if (is_full ty) (upper_half (whole r)) (low 64 r)))

(enum Old Fresh Over)
(def (old_of ty old) (match old ((Over r) (arranged ty r))))
(def (has_old old) (match old (Over true) (Fresh false)))

;;;; Which there are ;;;;

(def (is_arrangement ty) (and (ule (width ty) 128) (or (ult (lane_bits ty) 64) (is_vector ty))))
(def (has_lanes ty least most)
  (and (is_arrangement ty) (ule least (lane_bits ty)) (ule (lane_bits ty) most)))
(def (is_lane_of ty k) (and (ule (lane_bits ty) 64) (ult k (/ 128 (lane_bits ty)))))

(def (has_unary op ty old)
  (and (= (has_old old)
          (match op (Sadalp Uadalp true) (Xtn Sqxtn Uqxtn Sqxtun Fcvtn (is_full ty)) (_ false)))
       (match op
         (Mvn Cnt Rev16 (has_lanes ty 8 8))
         (Rev32 (has_lanes ty 8 16))
         (Rev64 Saddlp Uaddlp Sadalp Uadalp Xtn Sqxtn Uqxtn Sqxtun (has_lanes ty 8 32))
         (Addv Uminv (has_lanes ty 8 (/ (span ty) 4)))
         (Abs Neg CmeqZero CmgtZero CmgeZero CmltZero CmleZero (has_lanes ty 8 64))
         (Fcvtn Fcvtl (has_lanes ty 32 32))
         (_ (has_lanes ty 32 64)))))

(enum Feature Dotprod I8mm)
(def (has_binary op ty old)
  (and (= (has_old old) (match op (Mla Mls Fmla Fmls Bsl Bit Sdot Udot Usdot true) (_ false)))
       (match op
         (And Bic Orr Orn Eor Bsl Bit Tbl (has_lanes ty 8 8))
         (Sdot Udot (and (has_lanes ty 8 8) (is_set Dotprod)))
         (Usdot (and (has_lanes ty 8 8) (is_set I8mm)))
         (Mul Mla Mls Smax Umax Smin Umin Urhadd Umaxp Sabd Uabd (has_lanes ty 8 32))
         (Sqrdmulh (has_lanes ty 16 32))
         (Fadd Fsub Fmul Fdiv Fmax Fmin Fcmeq Fcmge Fcmgt Fmla Fmls (has_lanes ty 32 64))
         (_ (has_lanes ty 8 64)))))

(def (has_shift op ty old k)
  (and (= (has_old old) (match op (Sli Ssra Usra true) (_ false)))
       (has_lanes ty 8 (match op (Sshll Ushll 32) (_ 64)))
       (ult (match op (Shl Sli Sshll Ushll k) (_ (- k 1))) (lane_bits ty))))

;;;; One operand ;;;;

(def (vector_unary_result op ty old r)
  (let ((size (lane_bits ty)) (a (arranged ty r)))
    (match op
      (Rev16 (each 16 ((x a)) (reverse size x)))
      (Rev32 (each 32 ((x a)) (reverse size x)))
      (Rev64 (each 64 ((x a)) (reverse size x)))
      (Saddlp (each (* 2 size) ((x a)) (sum_of_halves Sign x)))
      (Uaddlp (each (* 2 size) ((x a)) (sum_of_halves Zero x)))
      (Sadalp (each (* 2 size) ((x a) (sum (old_of ty old))) (+ sum (sum_of_halves Sign x))))
      (Uadalp (each (* 2 size) ((x a) (sum (old_of ty old))) (+ sum (sum_of_halves Zero x))))
      (Addv (for + (i (/ (span ty) size)) (lane size a i)))
      (Uminv (least_lane size a))
      (Xtn Sqxtn Uqxtn Sqxtun Fcvtn
        (let ((narrow (narrowed_by op size (whole r))))
          (if (is_full ty) (concat narrow (low 64 (old_of ty old))) narrow)))
      (Fcvtl (converted_lanes 32 (narrow_half ty r)))
      (_ (each size ((x a)) (mapped_lane op x))))))

(def (least_lane size v)
  (if (= (width v) size)
      v
      (let ((a (least_lane size (lower_half v))) (b (least_lane size (upper_half v))))
        (if (ult a b) a b))))

(def (narrowed_by op size v)
  (match op
    (Xtn (each (* 2 size) ((x v)) (low size x)))
    (Sqxtn (narrowed_lanes Sign Sign size v))
    (Uqxtn (narrowed_lanes Zero Zero size v))
    (Sqxtun (narrowed_lanes Sign Zero size v))
    (Fcvtn (converted_lanes 64 v))))

(def (mapped_lane op x)
  (let ((size (width x)) (zero (low size 0)))
    (match op
      (Abs (if (top x) (- 0 x) x))
      (Neg (- 0 x))
      (Mvn (not x))
      (Cnt (ones_in x))
      (CmeqZero (lane_result Cmeq x zero))
      (CmgtZero (lane_result Cmgt x zero))
      (CmgeZero (lane_result Cmge x zero))
      (CmltZero (lane_result Cmgt zero x))
      (CmleZero (lane_result Cmge zero x))
      (FcmeqZero (lane_result Fcmeq x zero))
      (FcmgtZero (lane_result Fcmgt x zero))
      (FcmgeZero (lane_result Fcmge x zero))
      (FcmltZero (lane_result Fcmgt zero x))
      (FcmleZero (lane_result Fcmge zero x))
      (Fcvtzs Fcvtzu Scvtf Ucvtf (convert_result op size size x))
      (_ (float_unary_result op size x)))))

;;;; Two operands ;;;;

(def (vector_binary_result op ty old first second)
  (let ((size (lane_bits ty)) (a (arranged ty first)) (b (arranged ty second)))
    (match op
      (And Bic Orr Orn Eor (alu_result op a b))
      (Bsl (chosen_bits (old_of ty old) a b))
      (Bit (chosen_bits b a (old_of ty old)))
      (Tbl (looked_up (whole first) b))
      (Zip1 Zip2 Uzp1 Uzp2 Trn1 Trn2 (permuted op size a b))
      (Addp (pairwise_sums size a b))
      (Umaxp (each (* 2 size) ((x (concat b a))) (lane_result Umax (lower_half x) (upper_half x))))
      (Sdot Udot Usdot (each 32 ((x a) (y b) (sum (old_of ty old))) (+ sum (dot_result op x y))))
      (Mla Mls Fmla Fmls (each size ((x a) (y b) (sum (old_of ty old))) (accumulated op sum x y)))
      (_ (each size ((x a) (y b)) (lane_result op x y))))))

(def (permuted op size a b)
  (match op
    (Zip1 (each size ((x (lower_half a)) (y (lower_half b))) (concat y x)))
    (Zip2 (each size ((x (upper_half a)) (y (upper_half b))) (concat y x)))
    (Uzp1 (each (* 2 size) ((x (concat b a))) (lower_half x)))
    (Uzp2 (each (* 2 size) ((x (concat b a))) (upper_half x)))
    (Trn1 (each (* 2 size) ((x a) (y b)) (concat (lower_half y) (lower_half x))))
    (Trn2 (each (* 2 size) ((x a) (y b)) (concat (upper_half y) (upper_half x))))))

(def (dot_result op x y)
  (match op
    (Sdot (dot_of_bytes Sign Sign x y))
    (Udot (dot_of_bytes Zero Zero x y))
    (Usdot (dot_of_bytes Zero Sign x y))))

(def (accumulated op sum x y)
  (match op
    (Mla (+ sum (* x y)))
    (Mls (- sum (* x y)))
    (Fmla (float_fma x y sum))
    (Fmls (float_fma (negated x) y sum))))

(def (lane_result op x y)
  (let ((size (width x)))
    (match op
      (Add Sub (alu_result op x y))
      (Mul (* x y))
      (Sqadd (saturating_sum Sign x y))
      (Uqadd (saturating_sum Zero x y))
      (Sqsub (saturating_difference Sign x y))
      (Uqsub (saturating_difference Zero x y))
      (Smax (if (slt x y) y x))
      (Umax (if (ult x y) y x))
      (Smin (if (slt x y) x y))
      (Umin (if (ult x y) x y))
      (Sabd (distance Sign x y))
      (Uabd (distance Zero x y))
      (Urhadd (average x y))
      (Sqrdmulh (clamped Sign Sign size (rounded_product x y)))
      (Cmeq (sext size (= x y)))
      (Cmtst (sext size (!= (& x y) 0)))
      (Cmgt (sext size (slt y x)))
      (Cmge (sext size (sle y x)))
      (Cmhi (sext size (ult y x)))
      (Cmhs (sext size (ule y x)))
      (Fcmeq (sext size (float_equal x y)))
      (Fcmgt (sext size (float_less y x)))
      (Fcmge (sext size (float_compares GreaterThanOrEqual x y)))
      (Sshl Ushl
        (let ((count (sext size (low 8 y))))
          (if (top count) (shifted_right (if (= op Sshl) Sign Zero) x (- 0 count)) (shl x count))))
      (_ (float_binary_result op size x y)))))

(def (shifted_right ext x count) (match ext (Sign (ashr x count)) (Zero (lshr x count))))

(def (vector_long_result op ext ty old first second)
  (let ((size (lane_bits ty))
        (wide (* 2 size))
        (a (match op (Addw Subw (whole first)) (_ (widened_lanes ext wide size (narrow_half ty first)))))
        (b (widened_lanes ext wide size (narrow_half ty second))))
    (match op
      (Addl Addw (each wide ((x a) (y b)) (+ x y)))
      (Subl Subw (each wide ((x a) (y b)) (- x y)))
      (Mull (each wide ((x a) (y b)) (* x y)))
      (Mlal (each wide ((x a) (y b) (sum (old_of I8X16 old))) (accumulated Mla sum x y)))
      (Mlsl (each wide ((x a) (y b) (sum (old_of I8X16 old))) (accumulated Mls sum x y))))))

(def (vector_shift_result op ty old r k)
  (let ((size (lane_bits ty)) (a (arranged ty r)) (count (low size k)))
    (match op
      (Shl (each size ((x a)) (shl x count)))
      (Sli (each size ((x a) (kept (old_of ty old)))
             (| (shl x count) (& kept (not (shl (low size -1) count))))))
      (Sshll (each size ((x (narrow_half ty r))) (shl (twice_as_wide Sign x) (low (* 2 size) k))))
      (Ushll (each size ((x (narrow_half ty r))) (shl (twice_as_wide Zero x) (low (* 2 size) k))))
      (Sshr (each size ((x a)) (ashr x count)))
      (Ushr (each size ((x a)) (lshr x count)))
      (Ssra (each size ((x a) (sum (old_of ty old))) (+ sum (ashr x count))))
      (Usra (each size ((x a) (sum (old_of ty old))) (+ sum (lshr x count)))))))

;;;; Moves of lanes ;;;;

(def (window_result a b start) (for concat (i (/ (width a) 8)) (lane 8 (concat b a) (+ start i))))
(def (duplicated ty r k)
  (let ((x (lane (lane_type ty) (whole r) k))) (for concat (i (/ (span ty) (lane_bits ty))) x)))

(def (is_motion how)
  (match how
    (Keep true)
    ((Duplicate ty k) (and (is_motion_type ty) (is_lane_of ty k)))
    ((Reverse op ty)
      (and (match op (Rev16 Rev32 Rev64 true) (_ false)) (is_motion_type ty) (has_unary op ty Fresh)))
    ((Permute op ty) (and (match op (Zip1 Zip2 Uzp1 Uzp2 Trn1 Trn2 true) (_ false)) (is_motion_type ty)))
    ((Window start) (ult start 16))
    ((Insert ty to from) (and (is_motion_type ty) (is_lane_of ty to) (is_lane_of ty from)))))
(def (is_motion_type ty) (match ty (I8X16 I16X8 I32X4 I64X2 true) (_ false)))

;; The mask that the motion carries out: what it makes of two vectors of the numbers 0 to 31.
(def (mask_of_motion how)
  (let ((a (for concat (i 16) (low 8 i))) (b (for concat (i 16) (low 8 (+ i 16)))))
    (match how
      (Keep a)
      ((Duplicate ty k) (duplicated ty a k))
      ((Reverse op ty) (vector_unary_result op ty Fresh a))
      ((Permute op ty) (permuted op (lane_bits ty) a b))
      ((Window start) (window_result a b start))
      ((Insert ty to from) (with_lane a (lane (lane_type ty) b from) to)))))
